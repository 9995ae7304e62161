#pragma once

#include <array>
#include <string_view>

#include "base/index.h"

namespace residua {

enum class Decay {
  constant,
  /// A tenth after one third of the run, again after two thirds and after eight ninths: epochs 30,
  /// 60 and 80 of 90 (Goyal et al. 2017).
  step,
  /// Half a cosine, from the end of the warm-up to zero at the end of the run.
  cosine,
};

inline constexpr std::array<std::string_view, 3> decay_names{"constant", "step", "cosine"};

/// The learning rate as a function of the step alone.
struct Schedule {
  Decay decay = Decay::constant;
  double peak_rate = 0;
  /// The rate climbs in a straight line and reaches its peak on the last of these steps.
  Index warmup_steps = 0;
  Index total_steps = 1;

  /// `step` counts from 0.
  [[nodiscard]] double rate_at(Index step) const;
};

}  // namespace residua
