#pragma once

#include "graph/forward.h"

namespace residua {

/// Appends the loss, into buffer::losses, and the operations that leave its gradient with respect
/// to every parameter in buffer::gradients. `forward` must come from Pass::training.
void append_backward(Graph& graph, const Network& network, const ForwardPass& forward);

/// The state of dynamic loss scaling, or no tensor if the graph's precision needs none.
TensorId loss_scale_tensor(Graph& graph);

}  // namespace residua
