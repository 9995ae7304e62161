#pragma once

#include <vector>

#include "objective/task.h"

namespace residua {

/// A network learns (target - mean) / deviation in place of a regression's target.
struct TargetScale {
  double mean = 0;
  double deviation = 1;
};

struct Objective {
  Task task = Task::classify;
  /// A regression has one for each target, and other tasks have none.
  std::vector<TargetScale> scales = {};
};

}  // namespace residua
