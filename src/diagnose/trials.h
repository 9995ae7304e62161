#pragma once

#include "config/settings.h"
#include "diagnose/judgement.h"
#include "engine/events.h"

namespace residua {

struct TrialHooks {
  /// A phase begins.
  std::function<void(const std::string&)> announce;
  /// This rank's evidence has grown.
  std::function<void(const Evidence&)> save;
  /// All that has been found, before a phase that may end the job.
  std::function<void(const ClusterEvidence&)> save_all;
  EventSink sink;
};

/// Everything that takes more than one rank: the soak, rounds of each device alone and of each
/// node, the network, all together, and real input. Collective; all get the result.
[[nodiscard]] ClusterEvidence run_trials(const RunSettings& settings, World& world, Evidence own,
                                         const Expectations& expectations, const TrialHooks& hooks);

}  // namespace residua
