#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "base/index.h"

namespace residua {

enum class Decay {
  constant,
  /// Times the factor at each milestone.
  step,
  /// Half a cosine, from the end of the warm-up to the end of the run.
  cosine,
  /// Times the factor in every period, counted from the start of the run.
  exponential,
  /// MLPerf's: what is left of the run after the warm-up, to a power.
  polynomial,
  /// As `cosine`, after a warm-up that is half a cosine too (Smith and Topin 2017).
  one_cycle,
};

inline constexpr std::array<std::string_view, 6> decay_names{
    "constant", "step", "cosine", "exponential", "polynomial", "one-cycle"};

/// A factor that applies once more from each of some steps on.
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
  /// What it climbs from, and what it never falls below afterwards.
  double first_rate = 0;
  double final_rate = 0;
  /// Decay::exponential uses only the factor.
  Milestones milestones = {};
  double period_steps = 1;
  /// Only whole periods count.
  bool staircase = false;
  double power = 2;
  /// Unless it is empty, the rate from each milestone on, in place of their factor.
  std::vector<double> later_rates = {};
  /// As in TensorFlow: the warm-up, the milestones and the polynomial all come one step later, so
  /// that the first step has `first_rate`.
  bool lags = false;

  /// `step` counts from 0.
  [[nodiscard]] double rate_at(Index step) const;
};

/// A third of the run, two thirds and eight ninths: epochs 30, 60 and 80 of 90 (Goyal et al. 2017).
[[nodiscard]] std::vector<Index> usual_milestones(Index total_steps);

}  // namespace residua
