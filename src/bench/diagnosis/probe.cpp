#include "bench/diagnosis/probe.h"

#include <cmath>
#include <ctime>

#include "base/error.h"
#include "base/stopwatch.h"
#include "data/synthetic.h"
#include "train/limits.h"
#include "train/loop.h"
#include "train/options.h"
#include "train/ranks.h"

namespace residua {
namespace {

double seconds_this_thread_ran() {
  timespec ran{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ran);
  return static_cast<double>(ran.tv_sec) + 1e-9 * static_cast<double>(ran.tv_nsec);
}

Batch fixed_batch(const Job& job) {
  const RunSummary run = job.summary();
  return synthetic_batch(run.batch, run.classes, 1);
}

}  // namespace

RunConfig config_for(const RunConfig& flags, const Workload& workload) {
  RunConfig config;
  config.device = flags.device;
  config.threads = flags.threads;
  config.model = workload.model;
  config.batch_size = workload.batch_size;
  config.image_size = workload.image_size;
  option_named("precision", "").parse(config, workload.precision, "the precision");
  return config;
}

Job lone_job(const RunConfig& config, int local_rank) {
  return prepare_job(config, Task::bench, [](const Event& /*unheard*/) {},
                     {.local_rank = local_rank});
}

std::string reproducible_checksum(RunConfig config, int local_rank) {
  config.deterministic = true;
  config.loss_scale = config.precision == Precision::fp16 ? std::optional(1.0) : std::nullopt;
  Job job = lone_job(config, local_rank);
  Engine engine = job.make_engine({Pass::training});
  const Batch batch = fixed_batch(job);
  run_steps(
      engine, Pass::training, {0, 2}, [&](Index /*step*/) -> const Batch& { return batch; },
      {.peak_rate = 0.01}, [](const StepOutcome& /*step*/) {});
  return fmt::format("{:08x}", weights_checksum(engine));
}

Probe::Probe(Job job)
    : job_(std::move(job)),
      engine_(job_.make_engine({Pass::training})),
      batch_(fixed_batch(job_)),
      meter_(job_.backend->info().identity) {
  Evidence ignored;
  std::ignore = time(0, ignored);
}

double Probe::time(double seconds, Evidence& evidence) {
  meter_.start();
  const double ran_before = seconds_this_thread_ran();
  const Stopwatch clock;
  Index steps = 0;
  bool finite = true;
  // At a rate of zero the weights stay, and so does the work, however long it goes on.
  run_steps(
      engine_, Pass::training, {0, max_steps},
      [&](Index /*step*/) -> const Batch& { return batch_; }, {.peak_rate = 0},
      [&](const StepOutcome& step) {
        ++steps;
        finite = finite && std::isfinite(step.loss);
      },
      [&] { return steps == 0 || clock.seconds() < seconds; });
  const double elapsed = clock.seconds();
  if (job_.backend->synchronous())
    running_share_ = (seconds_this_thread_ran() - ran_before) / elapsed;

  const Consumption used = meter_.stop();
  evidence.peak_celsius = std::max(evidence.peak_celsius, used.peak_celsius);
  for (const auto& [reason, share] : used.throttling.value_or(std::map<std::string, double>()))
    evidence.throttling.insert(reason);
  if (!finite) fail("its loss was not finite");
  return static_cast<double>(steps * job_.batch_size()) / elapsed;
}

}  // namespace residua
