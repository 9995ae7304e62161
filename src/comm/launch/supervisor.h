#pragma once

#include "comm/launch/plan.h"

namespace residua {

/// Runs the launcher and returns the job's exit code, leaving no process behind on this host. It
/// passes SIGTERM and SIGINT on as SIGUSR1, on which ranks save and which launchers do not answer
/// by killing them. A job that has lost a rank is started again, up to `max_restarts` times.
[[nodiscard]] int supervise(const LaunchPlan& plan, Index max_restarts);

}  // namespace residua
