#pragma once

#include "bench/diagnosis/evidence.h"
#include "comm/launch_environment.h"
#include "train/run_config.h"

namespace residua {

[[nodiscard]] inline bool names_a_cpu(const RunConfig& config) {
  return config.device == DeviceKind::cpu || config.device == DeviceKind::reference;
}

/// Fills in the device and the workload of diagnose. A GPU that is present, or expected, is never
/// passed over. `usual` is a baseline's workload.
[[nodiscard]] Workload choose_workload(RunConfig& config, const std::optional<Workload>& usual);

/// How long the own checks of a node's ranks may take in all.
[[nodiscard]] double own_check_patience(const RunConfig& config);

/// Checks and times this rank's device with no word to any other rank, so it comes before MPI and
/// before any thread. A device that crashes or hangs takes only a forked process with it.
[[nodiscard]] Evidence check_own_device(const RunConfig& config, const Workload& workload);

}  // namespace residua
