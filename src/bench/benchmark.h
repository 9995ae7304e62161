#pragma once

#include "backend/audit/check.h"
#include "bench/profile.h"
#include "bench/statistics.h"
#include "engine/loop.h"

namespace residua {

struct RunSetup;

struct BenchOutcome {
  RunSummary run;
  bool forward_only = false;
  Index untimed_steps = 0;
  /// One per timed step, from the rank that took longest.
  std::vector<double> step_seconds;
  double flops_per_image = 0;
  /// From the start of the process to the start of the first step.
  double startup_seconds = 0;
  Index planned_bytes = 0;
  Index peak_resident_bytes = 0;
  Index skipped_images = 0;
  std::vector<RankTimes> rank_times;
  std::vector<Check> checks;
  Verdict verdict = Verdict::inconclusive;
  std::vector<ProfileRow> profile;
  /// Over the timed steps.
  EnergyUse energy;
  /// The flags that shape a step's work, beyond those in `run`.
  std::map<std::string, std::string> options;
  /// The kernel, the processor, and the GPU's driver and power limit, as any rank has them.
  std::map<std::string, std::string> system;

  [[nodiscard]] double median_seconds() const { return quantile(step_seconds, 0.5); }
  /// The interquartile range as a share of the median.
  [[nodiscard]] double spread() const {
    return (quantile(step_seconds, 0.75) - quantile(step_seconds, 0.25)) / median_seconds();
  }
  [[nodiscard]] double worst_seconds() const { return quantile(step_seconds, 1); }
  /// From the median step. A failed verdict voids it.
  [[nodiscard]] std::optional<double> images_per_second() const {
    if (verdict == Verdict::fail) return std::nullopt;
    return static_cast<double>(run.global_batch_size) / median_seconds();
  }
};

/// Several benchmarks from one command.
struct Sweep {
  std::vector<BenchOutcome> runs;
  /// The flags of those that did not fit in memory, and the reason.
  std::vector<std::pair<std::string, std::string>> skipped;
  bool finished = false;

  [[nodiscard]] Verdict verdict() const {
    Verdict all = Verdict::pass;
    for (const BenchOutcome& outcome : runs) all = worse_of(all, outcome.verdict);
    return all;
  }
};

using BenchObserver = std::function<void(const StepOutcome&, const RankTimes&)>;

/// Checks the job's own kernels on its first step, then runs the training loop with a clock.
/// `on_step` is told of each step; of the first, which is step 0, only that it is over.
[[nodiscard]] BenchOutcome run_benchmark(RunSetup& setup, const BenchObserver& on_step = {});

}  // namespace residua
