#include <cmath>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "commands/commands.h"
#include "config/defaults.h"
#include "report/bench_csv.h"
#include "report/json.h"
#include "report/live/view.h"
#include "report/rows.h"
#include "report/summaries.h"
#include "train/setup.h"

namespace residua {
namespace {

BenchOutcome time_one(RunSetup& setup, Output& output, LiveView& view) {
  output.console().print(run_heading(setup.summary()));
  const BenchSettings& bench = setup.settings.bench;
  const Index steps = setup.settings.length.steps + std::max<Index>(bench.untimed_steps, 1);
  view.begin_benchmark(setup.summary(), steps);
  return run_benchmark(setup, [&](const StepOutcome& step, const RankTimes& times) {
    setup.sink(event::StepTimed{step.step + 1, steps});
    if (step.step > 0)
      view.count_benchmark_step({.step = step.step + 1,
                                 .loss = bench.forward_only ? NAN : step.loss,
                                 .own_times = times});
  });
}

/// Says why some rank cannot hold the batch, or returns empty text if all can.
std::string lack_of_room(const RunSetup& setup) {
  const auto problem =
      lack_of_memory(setup.backend(), *setup.network, setup.program_spec(setup.benchmark_passes()),
                     setup.backend().available_bytes());
  return std::ranges::max(setup.world->gather(problem ? problem->message() : ""));
}

/// Points to --config peak, after a run on a GPU that left its precision open.
std::string peak_hint(const RunSetup& setup) {
  const Backend& backend = setup.backend();
  if (setup.request.has("precision") || backend.fastest_precision() == Precision::fp32 ||
      backend.shares_host_memory())
    return "";
  return row("note", fmt::format("this is the standard workload, in {}. For a precision and batch "
                                 "chosen for speed, run residua bench --config peak",
                                 name_of(setup.settings.device.precision)));
}

int run_sweep(const std::vector<SweepPoint>& points, const CommandRun& run, LiveView& view) {
  Output& output = run.output;
  Sweep sweep;
  for (const SweepPoint& point : points) {
    forget_peak_resident_bytes();
    SetupInputs inputs = run.inputs;
    inputs.control.began_at = seconds_since_process_start();
    RunSetup setup = set_up_run(point.request, run.sink, std::move(inputs));
    if (const std::string reason = lack_of_room(setup); !reason.empty()) {
      sweep.skipped.emplace_back(point.flags, reason);
      continue;
    }
    const BenchOutcome& outcome = sweep.runs.emplace_back(time_one(setup, output, view));
    output.console().print(bench_summary(outcome) + "\n");
    output.save_so_far(sweep_json(sweep));
  }
  if (sweep.runs.empty()) fail_usage("{}", sweep.skipped.front().second);
  sweep.finished = true;
  output.finish(sweep_summary(sweep), sweep_json(sweep), bench_csv(sweep.runs));
  return exit_code_for(sweep.verdict());
}

}  // namespace

int bench_and_report(const CommandRun& run, RankSession& ranks, const SweepLists& lists) {
  const auto& [request, output, sink, inputs] = run;
  World& world = ranks.world();
  const bool sweeps = !lists.empty() || request.has("repeat");
  const bool network = settings_of(request).bench.allreduce;
  if (sweeps && (network || request.has("trace")))
    fail_usage("--allreduce and --trace take one run, not a sweep.",
               Remedy("Leave out the lists and --repeat."));
  if (request.has("plan-for") && (sweeps || network || world.size() > 1 || request.has("csv"))) {
    fail_usage("--plan-for compiles one step for one GPU.",
               Remedy("Leave out lists, --repeat, --allreduce, --csv and the launcher."));
  }
  const std::vector<SweepPoint> points = expand_sweep(request, lists);
  LiveView view(request, ranks, output.console());
  if (sweeps) return run_sweep(points, run, view);
  if (network) {
    const AllReduceOutcome outcome = time_all_reduce(request, world, sink);
    output.finish(allreduce_summary(outcome), allreduce_json(outcome), allreduce_csv(outcome));
    return exit_code_for(outcome.verdict());
  }
  RunSetup setup = set_up_run(request, sink, inputs);
  if (request.has("plan-for")) {
    output.console().print(run_heading(setup.summary()));
    const StepPlan plan = plan_step(setup);
    output.finish(step_plan_summary(plan, request.has("precision")), step_plan_json(plan));
    return 0;
  }
  const BenchOutcome outcome = time_one(setup, output, view);
  output.finish(bench_summary(outcome) + peak_hint(setup), bench_json(outcome),
                bench_csv({&outcome, 1}));
  return exit_code_for(outcome.verdict);
}

}  // namespace residua
