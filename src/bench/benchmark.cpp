#include "bench/benchmark.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/machine.h"
#include "base/stopwatch.h"
#include "engine/rank_figures.h"
#include "engine/state.h"
#include "engine/step_audit.h"
#include "graph/buffers.h"
#include "graph/describe.h"
#include "train/setup.h"
#include "verify/verify.h"

namespace residua {
namespace {

bool is_finite(const StepOutcome& step) {
  return std::isfinite(step.loss) &&
         std::ranges::all_of(step.logits, [](float logit) { return std::isfinite(logit); });
}

/// Sets batch norm's running statistics so that untrained weights give finite logits. A small
/// batch's own variances will not do: some are near zero, and those channels magnify each rounding
/// error, layer after layer, until fp16 overflows. So each gets its layer's mean square added.
void calibrate(Engine& engine) {
  engine.start(Pass::calibration);
  const std::vector<Variable>& variables = engine.network().variables();
  const auto read = [&](int variable) {
    std::vector<float> values(variables[variable].shape.elements());
    engine.read(buffer::statistics, variables[variable].offset, values);
    return values;
  };
  for (const Node& node : engine.network().nodes()) {
    const auto* activation = std::get_if<layer::Activation>(&node.layer);
    if (activation == nullptr || !activation->norm) continue;
    const std::vector<float> means = read(activation->norm->running_mean);
    std::vector<float> variances = read(activation->norm->running_variance);
    float mean_square = 0;
    for (std::size_t c = 0; c < means.size(); ++c)
      mean_square += (variances[c] + means[c] * means[c]) / static_cast<float>(means.size());
    // After a batch norm over one value per channel, the calibration has seen only zeros.
    for (float& variance : variances) variance += mean_square > 1e-4F ? mean_square : 1;
    engine.write(buffer::statistics, variables[activation->norm->running_variance].offset,
                 variances);
  }
}

BenchOutcome audit_and_time(RunSetup& setup, const BenchObserver& on_step) {
  const RunSettings& settings = setup.settings;
  const Index timed_steps = settings.length.steps;
  const std::vector<Pass> passes = setup.benchmark_passes();
  const Pass pass = passes.front();
  Engine engine = setup.make_engine(passes);

  BenchOutcome outcome;
  outcome.run = setup.summary();
  outcome.forward_only = pass != Pass::training;
  outcome.untimed_steps = std::max<Index>(settings.bench.untimed_steps, 1);
  outcome.planned_bytes = engine.runtime().memory().total_bytes();
  outcome.flops_per_image =
      flops_of(*engine.program(pass).graph) / static_cast<double>(setup.settings.batch.size);

  std::optional<Loader> loader;
  std::optional<Batch> synthetic;
  if (setup.data.train) {
    loader.emplace(setup.make_loader(/*training=*/true));
  } else {
    synthetic = synthetic_batch(outcome.run.batch, outcome.run.classes,
                                static_cast<std::uint64_t>(settings.seed) + setup.world->rank(),
                                engine.spec().pixel_type);
  }
  const auto source = [&](Index step) -> const Batch& {
    return loader ? loader->load(step) : *synthetic;
  };

  Schedule schedule{.peak_rate = settings.schedule.lr};
  engine.feed(source(0));
  if (pass == Pass::training) engine.prepare_step(0, schedule.peak_rate);
  outcome.startup_seconds = setup.control.seconds();
  if (passes.back() == Pass::calibration) calibrate(engine);
  if (pass == Pass::training && engine.optimizer().uses_curvature()) {
    setup.sink(
        event::Warning{"the median step may leave out the optimizer's slower ones, which gather "
                       "and decompose its curvature. train counts them all."});
    engine.optimizer().start_step(engine, 0);
  }
  if (pass == Pass::training && engine.has(buffer::loss_scale) && !setup.request.has("lr")) {
    // Batch norm over a few values gives huge gradients, with which the usual rate would push the
    // activations past fp16's range. The loss scale that they allow tells their size.
    constexpr double usual_scale = 4096;
    schedule.peak_rate *= std::min(lower_loss_scale_until_finite(engine, 0) / usual_scale, 1.0);
  }
  outcome.checks = audit_step(engine, pass, 0, schedule.peak_rate, /*samples=*/256);
  Index skipped_before = engine.skipped_steps();

  Check finite{"steps whose results were not finite"};
  const Index steps = outcome.untimed_steps + timed_steps;
  World& world = *setup.world;
  RankTimes times;
  double waited_for_input = 0;
  Meter meter(outcome.run.device.identity);
  world.barrier();
  if (on_step) on_step({0}, {});
  if (outcome.untimed_steps == 1) meter.start();
  const auto ends_warm_up = [&](Index step) { return step + 1 == outcome.untimed_steps; };
  const auto note = [&](const StepOutcome& step) {
    finite.error += is_finite(step) ? 0 : 1;
    const double input = loader ? loader->waited_seconds() -
                                      std::exchange(waited_for_input, loader->waited_seconds())
                                : 0;
    if (on_step) on_step(step, step.split(input));
    if (ends_warm_up(step.step)) {
      skipped_before = engine.skipped_steps();
      meter.start();
    }
    if (step.step < outcome.untimed_steps) return;
    outcome.step_seconds.push_back(step.seconds);
    times.add(step.split(input), 1 / static_cast<double>(timed_steps));
  };
  // No timed step may start before the clock and the meter do.
  run_steps(engine, pass, {1, steps}, source, schedule, note,
            {.may_overtake = [&](Index step) { return !ends_warm_up(step); }});
  outcome.energy =
      gather_energy(world, meter.stop(), timed_steps * setup.settings.batch.global_size);
  outcome.skipped_steps = engine.skipped_steps() - skipped_before;
  outcome.options = options_that_shape_work(setup);
  outcome.system = meter.settings();
  outcome.system.insert({{"kernel", kernel_release()}, {"processor", cpu_model_name()}});
  outcome.system = with_other_ranks_values(world, outcome.system);
  outcome.checks.push_back(finite);
  outcome.step_seconds = slowest_of_ranks(world, std::move(outcome.step_seconds));
  outcome.rank_times = gather_times(world, times);
  if (world.size() > 1 && pass == Pass::training) {
    outcome.checks.push_back(
        {"ranks whose weights differ", ranks_hold_the_same_weights(engine) ? 0.0 : 1.0});
  }

  const Program& program = engine.program(pass);
  const Index profiled_steps = std::min<Index>(timed_steps, 3);
  std::vector<double> modelled;
  if (settings.bench.critical_path) {
    modelled = model_launches(program, profiled_steps);
    outcome.critical_path_seconds = std::reduce(modelled.begin(), modelled.end());
  }
  if (settings.bench.profile) {
    outcome.profile =
        profile_rows(program, time_launches(setup.backend(), program, profiled_steps), modelled);
  }
  outcome.peak_resident_bytes = peak_resident_bytes();
  outcome.skipped_images = loader ? std::ssize(skipped_by_any(world, loader->skipped())) : 0;
  return outcome;
}

}  // namespace

std::map<std::string, std::string> options_that_shape_work(const RunSetup& setup) {
  // Every release has recorded these even when they were left out, and compare needs the same keys.
  std::vector<std::string_view> always{"optimizer", "ram-cache"};
  if (setup.data.train) always.emplace_back("augment");
  std::map<std::string, std::string> options;
  for (const Option& option : all_options()) {
    if (option.has(trait::shapes_benchmark) &&
        (setup.request.has(option.name) || std::ranges::count(always, option.name) > 0))
      options[option.name] = option.text_in(setup.settings).value_or("auto");
  }
  return options;
}

BenchOutcome run_benchmark(RunSetup& setup, const BenchObserver& on_step) {
  if (setup.settings.bench.critical_path && !setup.backend().synchronous()) {
    fail_usage(for_option("critical-path"), "models a CPU's threads, but the device is {}.",
               setup.backend().info().kind, Remedy("Add --device cpu."));
  }
  BenchOutcome outcome = audit_and_time(setup, on_step);
  // This comes after the benchmark's own programs are freed, because they may have filled the
  // device.
  std::ranges::move(verify_whole_step(setup.backend(), outcome.run.precision),
                    std::back_inserter(outcome.checks));
  outcome.checks = with_other_ranks_failures(*setup.world, std::move(outcome.checks));
  outcome.verdict = verdict_of(outcome.checks);
  return outcome;
}

InputOutcome time_input(const RunSetup& setup) {
  LoaderOptions options = setup.loader_options(/*training=*/true);
  options.decode_ahead = true;
  Loader loader(setup.data.train.value(), std::move(options));
  InputOutcome outcome{setup.summary(), setup.settings.loader.decoder, setup.settings.length.steps};
  const Index untimed = std::max<Index>(setup.settings.bench.untimed_steps, 1);
  Stopwatch clock;
  for (Index step = 0; step < untimed + outcome.steps; ++step) {
    if (step == untimed) clock.lap();
    const Batch& batch = loader.load(step);
    if (step >= untimed) outcome.images += std::ranges::count(batch.weights, 1.0F);
    outcome.seconds = clock.seconds();
    setup.sink(event::Progress{"loading batches", step + 1, untimed + outcome.steps});
  }
  outcome.skipped_images = std::ssize(loader.skipped());
  outcome.peak_resident_bytes = peak_resident_bytes();
  return outcome;
}

}  // namespace residua
