#pragma once

#include <functional>

#include "graph/forward.h"

namespace residua {

/// Both are optional, get a position in Network::variables(), and may append operations.
struct BackwardHooks {
  /// The variable's gradient has been written.
  std::function<void(int variable)> finished = {};
  /// A convolution's input and its output's gradient are at hand.
  std::function<void(int weight, TensorId x, TensorId dy)> at_convolution = {};
};

/// Appends the loss, into buffer::losses, and the operations that leave its gradient with respect
/// to every parameter that learns in buffer::gradients. `forward` must come from a pass that
/// trains.
void append_backward(Graph& graph, const Network& network, const ForwardPass& forward,
                     const BackwardHooks& hooks = {});

/// The state of dynamic loss scaling, or no tensor if the graph's precision needs none.
TensorId loss_scale_tensor(Graph& graph);

}  // namespace residua
