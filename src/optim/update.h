#pragma once

#include "graph/graph.h"
#include "graph/network.h"

namespace residua {

/// SGD as PyTorch defines it: the rate stays outside the momentum buffer, and every parameter
/// decays.
struct Sgd {
  double momentum = 0;
  double weight_decay = 0;
};

inline constexpr double initial_loss_scale = 32768;

/// Appends the operations that apply buffer::gradients to buffer::parameters. Under loss scaling
/// they also decide, on the device, to skip a step whose gradients overflowed.
void append_update(Graph& graph, const Network& network, const Sgd& sgd);

}  // namespace residua
