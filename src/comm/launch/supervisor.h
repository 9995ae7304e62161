#pragma once

#include "comm/launch/plan.h"

namespace residua {

struct Supervision {
  /// After a lost rank, the job is started again up to this many times.
  Index max_restarts = 0;
  /// A stopped run that has saved no new step is a failure, so that a script does not requeue it.
  bool require_progress = false;
};

/// Runs the plan to its end, and returns the job's exit code.
[[nodiscard]] int supervise(const LaunchPlan& plan, const Supervision& supervision = {});

}  // namespace residua
