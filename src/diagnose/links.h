#pragma once

#include "comm/world.h"
#include "diagnose/evidence.h"

namespace residua {

/// Times MPI between each node and its two neighbours in a ring. Collective; all get the result.
[[nodiscard]] std::vector<LinkTiming> time_links(World& world);

}  // namespace residua
