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

/// What a layer works with while it appends its backward operations. `input` is a position among
/// the node's inputs, and `variable` one in Network::variables().
struct BackwardNode {
  Graph& graph;
  const Network& network;
  const ForwardPass& forward;
  const BackwardHooks& hooks;
  int node = 0;
  /// For each node, these are the gradients that its users have sent, not yet added up.
  std::vector<std::vector<TensorId>> incoming;
  /// These are the variables whose gradients the current node has written.
  std::vector<int> written = {};

  [[nodiscard]] const NodeTensors& tensors() const { return forward.tensors[node]; }
  [[nodiscard]] const std::vector<int>& inputs() const { return forward.nodes[node].inputs; }
  [[nodiscard]] TensorId value_of(int input) const {
    return forward.tensors[inputs()[input]].value;
  }
  [[nodiscard]] bool wants_gradient(int input) const {
    return forward.tensors[inputs()[input]].wants_gradient;
  }

  /// Returns the gradients of the node's output, added up until at most `most` tensors are left.
  const std::vector<TensorId>& gradient_parts(std::size_t most);
  TensorId gradient() { return gradient_parts(1).front(); }
  void send(int input, TensorId dx) { incoming[inputs()[input]].push_back(dx); }
  /// Declares a gradient and sends it. The caller appends the operation that writes it.
  TensorId new_gradient_for(int input);

  /// Returns no tensor for no variable.
  [[nodiscard]] TensorId parameter(std::optional<int> variable) const;
  /// Declares a variable's gradient. The caller appends the operation that writes it.
  TensorId parameter_gradient(int variable);
  /// Appends the loss of a head, which is 0 for the network's output, and returns its gradient.
  [[nodiscard]] TensorId append_loss(TensorId logits, Index head) const;
};

/// Appends the operations that write the loss to buffer::losses, and its gradient with respect to
/// every parameter that learns to buffer::gradients. `forward` must come from a pass that trains.
void append_backward(Graph& graph, const Network& network, const ForwardPass& forward,
                     const BackwardHooks& hooks = {});

/// Returns the state of dynamic loss scaling, or no tensor if the graph's precision needs none.
TensorId loss_scale_tensor(Graph& graph);

}  // namespace residua
