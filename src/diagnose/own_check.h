// The own check is the first phase of diagnose, in which each rank tests its device by itself. It
// runs before MPI starts, so that a node that hangs or crashes cannot cost the others their
// results.
#pragma once

#include "backend/registry.h"
#include "comm/launch_environment.h"
#include "config/request.h"
#include "diagnose/evidence.h"

namespace residua {

/// Chooses the kind of device to test. A GPU that is present, or expected, is never passed over.
[[nodiscard]] const BackendEntry& diagnosed_backend(const RunSettings& settings);

/// Chooses what every device is timed on. `usual` is a baseline's workload.
[[nodiscard]] Workload choose_workload(const Request& request,
                                       const std::optional<Workload>& usual);

/// Returns how long the own checks of a node's ranks may take in all.
[[nodiscard]] double own_check_timeout(double stall_timeout);

/// Checks and times this rank's device. The work runs in forked processes, so that a device that
/// crashes or hangs becomes a finding. Call this before any thread has been started.
[[nodiscard]] Evidence check_own_device(const RunSettings& settings, const Workload& workload);

}  // namespace residua
