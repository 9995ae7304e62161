// Times the links between nodes, and between the GPUs of a node. Each is timed with its two
// neighbours in a ring, so that a fault can be laid at the one that has no good link.
#pragma once

#include <functional>

#include "comm/world.h"
#include "diagnose/evidence.h"

namespace residua {

/// Times MPI between the nodes' first ranks. It is collective, and every rank gets the result.
[[nodiscard]] std::vector<LinkTiming> time_links(World& world);

/// Calls `work` with a world of two, for each of this rank's neighbours among the `able` ranks of
/// its node. It is collective.
void with_each_neighbour(World& world, const std::vector<bool>& able,
                         const std::function<void(World&)>& work);

}  // namespace residua
