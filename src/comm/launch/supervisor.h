#pragma once

#include "comm/launch/plan.h"

namespace residua {

/// Runs the plan and returns the job's exit code, leaving no process behind on this host. SIGTERM
/// and SIGINT make the ranks save and stop. A job that has lost a rank is started again, up to
/// `max_restarts` times.
[[nodiscard]] int supervise(const LaunchPlan& plan, Index max_restarts);

}  // namespace residua
