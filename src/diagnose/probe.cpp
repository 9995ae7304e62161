#include "diagnose/probe.h"

#include <cmath>
#include <ctime>

#include "base/error.h"
#include "base/stopwatch.h"
#include "data/synthetic.h"
#include "engine/loop.h"
#include "engine/state.h"

namespace residua {
namespace {

double seconds_this_thread_ran() {
  timespec ran{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ran);
  return static_cast<double>(ran.tv_sec) + 1e-9 * static_cast<double>(ran.tv_nsec);
}

Batch fixed_batch(const RunSetup& setup) {
  const RunSummary run = setup.summary();
  return synthetic_batch(run.batch, run.classes, 1);
}

}  // namespace

Request benchmark_request(const Evidence& evidence, Index threads) {
  Request request(Command::bench);
  request.set("device", evidence.device);
  if (threads != unset) request.set("threads", threads);
  request.set("model", evidence.workload.model);
  request.set("batch-size", evidence.workload.batch_size);
  request.set("image-size", evidence.workload.image_size);
  request.set("precision", evidence.workload.precision);
  return request;
}

RunSetup set_up_alone(const Request& request, int local_rank) {
  return set_up_run(request, no_events, {.local_rank = local_rank});
}

std::string reproducible_checksum(Request request, int local_rank) {
  request.set("deterministic", "true");
  request.set("loss-scale", 1);  // In fp16, the usual scale would overflow and skip both steps.
  RunSetup setup = set_up_alone(request, local_rank);
  Engine engine = setup.make_engine({Pass::training});
  const Batch batch = fixed_batch(setup);
  run_steps(
      engine, Pass::training, {0, 2}, [&](Index /*step*/) -> const Batch& { return batch; },
      {.peak_rate = 0.01}, [](const StepOutcome& /*step*/) {});
  return fmt::format("{:08x}", weights_checksum(engine));
}

Probe::Probe(RunSetup setup)
    : setup_(std::move(setup)),
      engine_(setup_.make_engine({Pass::training})),
      batch_(fixed_batch(setup_)),
      meter_(setup_.backend().info().identity) {
  // One step warms the device up.
  Evidence ignored;
  std::ignore = time(0, ignored);
}

double Probe::time(double seconds, Evidence& evidence) {
  meter_.start();
  const double ran_before = seconds_this_thread_ran();
  const Stopwatch clock;
  Index steps = 0;
  bool finite = true;
  // At a learning rate of zero the weights do not change, so every step does the same work.
  run_steps(
      engine_, Pass::training, {0, max_steps},
      [&](Index /*step*/) -> const Batch& { return batch_; }, {.peak_rate = 0},
      [&](const StepOutcome& step) {
        ++steps;
        finite = finite && std::isfinite(step.loss);
      },
      {.go_on = [&] { return steps == 0 || clock.seconds() < seconds; }});
  const double elapsed = clock.seconds();
  if (setup_.backend().synchronous())
    running_share_ = (seconds_this_thread_ran() - ran_before) / elapsed;

  const Consumption used = meter_.stop();
  evidence.peak_celsius = std::max(evidence.peak_celsius, used.peak_celsius);
  for (const auto& [reason, share] : used.throttling.value_or(std::map<std::string, double>()))
    evidence.throttling.insert(reason);
  if (!finite) fail("its loss was not finite");
  return static_cast<double>(steps * setup_.settings.batch.size) / elapsed;
}

}  // namespace residua
