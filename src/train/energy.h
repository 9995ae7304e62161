#pragma once

#include <vector>

#include "comm/world.h"
#include "telemetry/meter.h"

namespace residua {

/// What all ranks' devices used.
struct EnergyUse {
  /// Of the GPUs, or else of the processor packages. Unknown unless each can be read.
  Figure joules_per_image;
  /// By rank: for each reason, the share of the time. Empty where it cannot be read.
  std::vector<std::optional<std::map<std::string, double>>> throttling;
};

/// Collective. `images` are those of all ranks. Ranks `on_host` processors read the same counters.
[[nodiscard]] EnergyUse gather_energy(World& world, const Consumption& own, bool on_host,
                                      Index images);

}  // namespace residua
