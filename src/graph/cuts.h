// The places at which a network can be cut in two, by Network::up_to() and Network::after(). Each
// is the position of a node.
#pragma once

#include <optional>

#include "graph/network.h"

namespace residua {

/// Returns the last cut whose value training neither changes nor draws at random. There is none
/// unless some layers are frozen.
[[nodiscard]] std::optional<int> last_frozen_cut(const Network& network);

/// A last layer that computes weight * features + bias.
struct LinearHead {
  /// This node's output, flattened, is the features.
  int features = 0;
  /// These are positions in Network::variables().
  int weight = 0, bias = 0;
};

[[nodiscard]] std::optional<LinearHead> linear_head_of(const Network& network);

/// Returns the node that averages the last feature map over its pixels.
[[nodiscard]] std::optional<int> last_pooling_of(const Network& network);

}  // namespace residua
