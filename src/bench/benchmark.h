// A benchmark is the training loop with a clock. Its first step is audited against the reference,
// so that no speed is reported for wrong arithmetic.
#pragma once

#include "backend/audit/check.h"
#include "bench/profile.h"
#include "bench/statistics.h"
#include "config/settings.h"
#include "engine/loop.h"

namespace residua {

struct RunSetup;

struct BenchOutcome {
  RunSummary run;
  bool forward_only = false;
  Index untimed_steps = 0;
  /// Each timed step's duration on the rank that took longest.
  std::vector<double> step_seconds;
  double flops_per_image = 0;
  /// The time from the start of the process to the start of the first step.
  double startup_seconds = 0;
  Index planned_bytes = 0;
  Index peak_resident_bytes = 0;
  Index skipped_images = 0;
  /// The timed steps that changed no weight because their gradients overflowed in fp16.
  Index skipped_steps = 0;
  std::vector<RankTimes> rank_times;
  std::vector<Check> checks;
  Verdict verdict = Verdict::inconclusive;
  std::vector<ProfileRow> profile;
  /// This is modelled, not measured.
  std::optional<double> critical_path_seconds;
  /// The energy that the timed steps used.
  EnergyUse energy;
  /// The flags that shape a step's work, beyond those in `run`.
  std::map<std::string, std::string> options;
  /// The operating system's kernel, the processor, and the GPU's driver and power limit, with every
  /// value that some rank has.
  std::map<std::string, std::string> system;

  [[nodiscard]] double median_seconds() const { return quantile(step_seconds, 0.5); }
  /// Returns the interquartile range of the step times as a share of their median.
  [[nodiscard]] double spread() const {
    return (quantile(step_seconds, 0.75) - quantile(step_seconds, 0.25)) / median_seconds();
  }
  [[nodiscard]] double worst_seconds() const { return quantile(step_seconds, 1); }
  /// Returns the speed of the median step, or nothing if the arithmetic failed a check.
  [[nodiscard]] std::optional<double> images_per_second() const {
    if (verdict == Verdict::fail) return std::nullopt;
    return static_cast<double>(run.global_batch_size) / median_seconds();
  }
};

/// Several benchmarks from one command.
struct Sweep {
  std::vector<BenchOutcome> runs;
  /// The flags of each run that did not fit in memory, and the reason.
  std::vector<std::pair<std::string, std::string>> skipped;
  bool finished = false;

  [[nodiscard]] Verdict verdict() const {
    Verdict all = Verdict::pass;
    for (const BenchOutcome& outcome : runs) all = worse_of(all, outcome.verdict);
    return all;
  }
};

using BenchObserver = std::function<void(const StepOutcome&, const RankTimes&)>;

/// Audits the run's own kernels on step 0, and then times the training loop. `on_step` is called
/// after each step. For step 0 it gets no results, only the step's number.
[[nodiscard]] BenchOutcome run_benchmark(RunSetup& setup, const BenchObserver& on_step = {});

struct InputOutcome {
  RunSummary run;
  Decoder decoder = Decoder::cpu;
  Index steps = 0;
  /// The number of images in the timed steps that could be read.
  Index images = 0;
  Index skipped_images = 0;
  double seconds = 0;
  Index peak_resident_bytes = 0;

  [[nodiscard]] double images_per_second() const { return static_cast<double>(images) / seconds; }
};

/// Times the input pipeline alone, as a GPU would use it: with every core reading and decoding
/// ahead.
[[nodiscard]] InputOutcome time_input(const RunSetup& setup);

/// Returns the options in which two results must agree for compare to pair them. Options that only
/// tune the same work, such as --bucket-size, are left out, since compare is there to weigh them.
[[nodiscard]] std::map<std::string, std::string> options_that_shape_work(const RunSetup& setup);

}  // namespace residua
