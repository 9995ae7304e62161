// The phases of diagnose that follow the own check and need MPI: the soak, the rounds, the
// bandwidths, the network, all ranks as one job, and that job on real input.
//
// Every rank makes the same collective calls whatever happens to its device. A device that fails is
// recorded and then left idle, since a rank that dropped out would stall all the others.
#pragma once

#include "config/settings.h"
#include "diagnose/judgement.h"
#include "engine/events.h"

namespace residua {

struct PhaseHooks {
  /// This is called with a phase's name as the phase begins.
  std::function<void(const std::string&)> announce;
  /// This is called whenever this rank's evidence has grown.
  std::function<void(const Evidence&)> save;
  /// This is called on rank 0 with all evidence so far, before a phase that may end the job.
  std::function<void(const ClusterEvidence&)> save_all;
  EventSink sink;
};

/// Runs the phases. It is collective, and every rank gets the result.
[[nodiscard]] ClusterEvidence run_joint_phases(const RunSettings& settings, World& world,
                                               Evidence own, const Expectations& expectations,
                                               const PhaseHooks& hooks);

}  // namespace residua
