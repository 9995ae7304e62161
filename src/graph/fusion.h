#pragma once

#include <vector>

#include "graph/network.h"

namespace residua {

/// Joins batch norms, an addition and a ReLU into one node wherever nothing else uses the values
/// between them, so that they cost one pass over memory. The result computes the same function.
[[nodiscard]] std::vector<Node> fuse_activations(std::vector<Node> nodes);

}  // namespace residua
