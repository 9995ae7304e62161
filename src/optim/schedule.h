#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "base/index.h"

namespace residua {

enum class Decay {
  constant,
  /// The rate is multiplied by the factor at each milestone.
  step,
  /// The rate follows half a cosine, from the end of the warm-up to the end of the run.
  cosine,
  /// rate = peak * factor^(step / period), where steps count from the start of the run.
  exponential,
  /// As in MLPerf, rate = final + (peak - final) * (1 - progress since the warm-up)^power.
  polynomial,
  /// The rate decays as for `cosine`, and its warm-up is half a cosine too (Smith and Topin 2017).
  one_cycle,
};

inline constexpr std::array<std::string_view, 6> decay_names{
    "constant", "step", "cosine", "exponential", "polynomial", "one-cycle"};

/// Multiplies a value by `factor` once for each of `steps` that has been reached.
struct Milestones {
  std::vector<Index> steps = {};
  double factor = 1;

  [[nodiscard]] Index passed_at(Index step) const;
  [[nodiscard]] double applied_to(double value, Index step) const;
};

/// The learning rate as a function of the step alone.
struct Schedule {
  Decay decay = Decay::constant;
  double peak_rate = 0;
  /// The rate reaches its peak on the last of these steps.
  Index warmup_steps = 0;
  Index total_steps = 1;
  /// The warm-up starts from `first_rate`, and the decay never goes below `final_rate`.
  double first_rate = 0;
  double final_rate = 0;
  /// Decay::exponential uses only the factor.
  Milestones milestones = {};
  double period_steps = 1;
  /// Decay::exponential counts only whole periods.
  bool staircase = false;
  double power = 2;
  /// If given, these are the rates from each milestone on, and the milestones' factor is unused.
  std::vector<double> later_rates = {};
  /// As in TensorFlow: the warm-up, the milestones and the polynomial all come one step later, so
  /// that the first step has `first_rate`.
  bool lags = false;

  /// `step` counts from 0.
  [[nodiscard]] double rate_at(Index step) const;
};

/// Returns the steps at 1/3, 2/3 and 8/9 of the run: epochs 30, 60 and 80 of 90 (Goyal et al.
/// 2017).
[[nodiscard]] std::vector<Index> usual_milestones(Index total_steps);

}  // namespace residua
