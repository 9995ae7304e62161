#pragma once

#include <cstdint>

#include "residua/layers.h"

namespace residua::testing {

/// Adds `layers` random layers of every kind that keeps the shape of `x`. They use values many
/// times, and so put every fusion beside every other.
Value random_wiring(Value x, int layers, std::uint64_t seed);

}  // namespace residua::testing
