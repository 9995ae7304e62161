#include "report/bench_csv.h"

#include <fmt/format.h>

#include "base/batch_job.h"
#include "base/clock.h"
#include "base/version.h"
#include "report/csv.h"

namespace residua {
namespace {

std::string origin_cells() {
  return fmt::format("{:.0f},{},{}", seconds_since_1970(), csv_cell(batch_job_id().value_or("")),
                     program_commit());
}

}  // namespace

std::string bench_csv(std::span<const BenchOutcome> runs) {
  std::string text =
      "model,precision,batch_size,image_height,ranks,device_name,verdict,images_per_second,"
      "median_step_seconds,time,job_id,commit\n";
  for (const BenchOutcome& outcome : runs) {
    const RunSummary& run = outcome.run;
    const std::optional<double> rate = outcome.images_per_second();
    text += fmt::format(
        "{},{},{},{},{},{},{},{},{},{}\n", csv_cell(run.model), name_of(run.precision), run.batch.n,
        run.batch.h, run.ranks, csv_cell(run.device.name), name_of(outcome.verdict),
        rate ? fmt::to_string(*rate) : "", outcome.median_seconds(), origin_cells());
  }
  return text;
}

std::string allreduce_csv(const AllReduceOutcome& outcome) {
  std::string text = "bytes,ranks,verdict,seconds,bus_bytes_per_second,time,job_id,commit\n";
  for (const AllReduceTiming& timing : outcome.timings) {
    text +=
        fmt::format("{},{},{},{},{},{}\n", timing.bytes, outcome.ranks, name_of(outcome.verdict()),
                    timing.seconds, timing.bus_bandwidth, origin_cells());
  }
  return text;
}

}  // namespace residua
