#pragma once

#include <cstdint>
#include <vector>

#include "base/index.h"

namespace residua {

/// The order in which an epoch visits `count` images: a function of the seed and the epoch alone.
[[nodiscard]] std::vector<Index> shuffled_order(Index count, std::uint64_t seed, Index epoch);

}  // namespace residua
