#pragma once

#include <functional>

#include "graph/forward.h"

namespace residua {

/// Callbacks that may append operations in the middle of the backward pass. Both are optional, and
/// identify a variable by its position in Network::variables().
struct BackwardHooks {
  /// Is called once the operation that writes the variable's gradient has been appended.
  std::function<void(int variable)> finished = {};
  /// Is called with a convolution's input and its output's gradient, before its own gradients.
  std::function<void(int weight, TensorId x, TensorId dy)> at_convolution = {};
};

/// Appends the operations that write the loss to buffer::losses, and its gradient with respect to
/// every parameter that learns to buffer::gradients. `forward` must come from a pass that trains.
void append_backward(Graph& graph, const Network& network, const ForwardPass& forward,
                     const BackwardHooks& hooks = {});

/// Returns the state of dynamic loss scaling, or no tensor if the graph's precision needs none.
TensorId loss_scale_tensor(Graph& graph);

}  // namespace residua
