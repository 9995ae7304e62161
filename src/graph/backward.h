#pragma once

#include <functional>

#include "graph/forward.h"

namespace residua {

/// Appends the loss, into buffer::losses, and the operations that leave its gradient with respect
/// to every parameter in buffer::gradients. `forward` must come from Pass::training.
/// `finished` is told each variable's position once its gradient is written, and may append more.
void append_backward(Graph& graph, const Network& network, const ForwardPass& forward,
                     const std::function<void(int variable)>& finished = {});

/// The state of dynamic loss scaling, or no tensor if the graph's precision needs none.
TensorId loss_scale_tensor(Graph& graph);

}  // namespace residua
