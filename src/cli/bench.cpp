#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "bench/sweep.h"
#include "cli/command.h"
#include "report/json.h"
#include "report/live/view.h"
#include "report/rows.h"
#include "report/summaries.h"

namespace residua::cli {
namespace {

BenchOutcome time_one(Job& job, Output& output, LiveView& view) {
  output.console().print(run_heading(job.summary()));
  return run_benchmark(job, view.following(job));
}

/// Why some rank cannot hold the batch, if any cannot.
std::string lack_of_room(const Job& job) {
  std::string own;
  try {
    job.check_fits({job.config.forward_only.value_or(false) ? Pass::inference : Pass::training});
  } catch (const Error& error) {
    own = error.what();
  }
  return std::ranges::max(job.world->gather(own));
}

int run_sweep(const std::vector<SweepPoint>& points, World& world, Output& output, LiveView& view) {
  Sweep sweep;
  for (const SweepPoint& point : points) {
    forget_peak_resident_bytes();
    const double began = seconds_since_process_start();
    Job job = prepare_job(point.config, Task::bench, output.console().sink(), {.world = &world});
    if (const std::string reason = lack_of_room(job); !reason.empty()) {
      sweep.skipped.emplace_back(point.flags, reason);
      continue;
    }
    BenchOutcome& outcome = sweep.runs.emplace_back(time_one(job, output, view));
    outcome.startup_seconds -= began;
    output.console().print(bench_summary(outcome) + "\n");
    output.save_so_far(sweep_json(sweep));
  }
  if (sweep.runs.empty()) fail_usage("{}", sweep.skipped.front().second);
  sweep.finished = true;
  output.finish(sweep_summary(sweep), sweep_json(sweep));
  return exit_code_for(sweep.verdict());
}

}  // namespace

int bench_command(const Invocation& invocation) {
  const RunConfig& config = invocation.config;
  World& world = *invocation.world;
  const bool sweeps = !invocation.lists.empty() || config.repeat;
  const bool network = config.allreduce.value_or(false);
  if (sweeps && (network || config.trace))
    fail_usage(
        "--allreduce and --trace take one run, not a sweep. Leave out the lists and --repeat.");
  if (config.plan_for && (sweeps || network || world.size() > 1)) {
    fail_usage(
        "--plan-for compiles one step for one GPU. Leave out lists, --repeat, --allreduce and the "
        "launcher.");
  }
  const std::vector<SweepPoint> points = expand_sweep(config, invocation.lists);
  Output output(config, world);
  LiveView view(config, Task::bench, world, output.console());
  if (sweeps) return run_sweep(points, world, output, view);
  if (network) {
    const AllReduceOutcome outcome = time_all_reduce(config, world, output.console().sink());
    output.finish(allreduce_summary(outcome), allreduce_json(outcome));
    return exit_code_for(verdict_of(outcome.checks));
  }
  Job job = prepare_job(config, Task::bench, output.console().sink(), {.world = &world});
  if (config.plan_for) {
    output.console().print(run_heading(job.summary()));
    const StepPlan plan = plan_step(job);
    output.finish(step_plan_summary(config, plan), step_plan_json(plan));
    return 0;
  }
  const BenchOutcome outcome = time_one(job, output, view);
  output.finish(bench_summary(outcome) + peak_hint(config, job), bench_json(outcome));
  return exit_code_for(outcome.verdict);
}

}  // namespace residua::cli
