#pragma once

#include "comm/cores.h"
#include "config/defaults.h"
#include "engine/events.h"

namespace residua {

/// The device that a rank computes on, connected to those of the other ranks.
struct RankDevice {
  std::unique_ptr<Backend> backend;
  PrecisionChoice choice;
  /// Where each rank runs. It is empty for a single process.
  std::vector<Placement> placements = {};

  /// Returns the back end's description, with the MPI library among its libraries.
  [[nodiscard]] DeviceInfo info() const;
};

/// Sets the size of the thread pool: `threads`, or if that is unset, every core that is allowed.
void use_threads(Index threads, const EventSink& sink);

/// Returns how many of a rank's cores compute. With many, one is left to communication.
[[nodiscard]] Index computing_threads(int cores);

/// Takes this rank's share of the cores and opens its device. It is collective, and refuses two
/// ranks on one GPU. A single process takes the GPU numbered `local_rank`.
[[nodiscard]] RankDevice open_rank_device(const Request& request, World& world,
                                          const EventSink& sink, int local_rank = 0,
                                          std::optional<Precision> earlier_precision = {});

void refuse_shared_devices(const std::vector<Placement>& placements);

}  // namespace residua
