#include "bench/benchmark.h"

#include <cmath>

#include "base/machine.h"
#include "bench/audit.h"
#include "bench/verify.h"
#include "graph/describe.h"
#include "train/loop.h"

namespace residua {
namespace {

std::vector<Pass> passes_for(const Job& job) {
  if (!job.config.forward_only.value_or(false)) return {Pass::training};
  if (job.weights) return {Pass::inference};
  return {Pass::inference, Pass::calibration};
}

std::vector<Check> audit_first_step(Engine& engine, Pass pass) {
  constexpr Index samples = 256;
  // Loss scaling starts high and overflows by design until it has come down.
  constexpr int most_halvings = 30;
  while (true) {
    Index skipped = engine.skipped_steps();
    auto checks = audit_program(engine.runtime().backend(), engine.program(pass), samples);
    if (engine.skipped_steps() == skipped || skipped >= most_halvings) return checks;
    // Plain steps get it there far sooner than audited ones.
    while (engine.skipped_steps() > skipped && skipped < most_halvings) {
      skipped = engine.skipped_steps();
      engine.start(pass);
    }
  }
}

bool is_finite(const StepOutcome& step) {
  return std::isfinite(step.loss) &&
         std::ranges::all_of(step.logits, [](float logit) { return std::isfinite(logit); });
}

}  // namespace

BenchOutcome run_benchmark(Job& job) {
  const RunConfig& config = job.config;
  const std::vector<Pass> passes = passes_for(job);
  const Pass pass = passes.front();
  Engine engine = job.make_engine(passes);

  BenchOutcome outcome;
  outcome.run = job.summary();
  outcome.forward_only = pass != Pass::training;
  outcome.untimed_steps = std::max<Index>(config.untimed_steps.value(), 1);
  outcome.planned_bytes = engine.runtime().memory().total_bytes();
  outcome.flops_per_image =
      flops_of(*engine.program(pass).graph) / static_cast<double>(job.batch_size());

  std::optional<Loader> loader;
  std::optional<Batch> synthetic;
  if (job.data.train) {
    loader.emplace(job.make_loader(*job.data.train, /*training=*/true));
  } else {
    synthetic = synthetic_batch(outcome.run.batch, outcome.run.classes, config.seed.value());
  }
  const auto source = [&](Index step) -> const Batch& {
    return loader ? loader->load(step) : *synthetic;
  };

  const Schedule schedule{.peak_rate = config.lr.value()};
  engine.feed(source(0));
  if (pass == Pass::training) engine.set_learning_rate(schedule.peak_rate);
  outcome.startup_seconds = seconds_since_process_start();
  if (passes.back() == Pass::calibration) engine.start(Pass::calibration);
  outcome.checks = audit_first_step(engine, pass);

  Check finite{"steps whose results were not finite"};
  const Index steps = outcome.untimed_steps + config.steps.value();
  run_steps(engine, pass, {1, steps}, source, schedule, [&](const StepOutcome& step) {
    if (step.step >= outcome.untimed_steps) outcome.step_seconds.push_back(step.seconds);
    finite.error += is_finite(step) ? 0 : 1;
  });
  outcome.checks.push_back(finite);

  if (config.profile.value_or(false)) {
    outcome.profile =
        profile_program(*job.backend, engine.program(pass), std::min<Index>(*config.steps, 3));
  }
  outcome.peak_resident_bytes = peak_resident_bytes();
  outcome.skipped_images = loader ? std::ssize(loader->skipped()) : 0;
  std::ranges::move(verify_whole_step(*job.backend, outcome.run.precision),
                    std::back_inserter(outcome.checks));
  outcome.verdict = verdict_of(outcome.checks);
  return outcome;
}

}  // namespace residua
