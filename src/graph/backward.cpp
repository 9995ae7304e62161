// Builds the backward pass by reverse-mode differentiation of the joined nodes. It visits them from
// last to first. Each takes the gradients that its users have sent it, appends the operations for
// its variables' gradients, and sends a gradient to each of its inputs.
//
// A node's users all come after it, so its gradients are complete when it is visited. They are kept
// as a list and added only then, because op::GateGradient can add two as it reads them. That saves
// a pass over memory at the input of every residual block.
#include "graph/backward.h"

#include <utility>

#include "graph/buffers.h"

namespace residua {

const std::vector<TensorId>& BackwardNode::gradient_parts(std::size_t most) {
  std::vector<TensorId>& parts = incoming[node];
  while (parts.size() > most) {
    const TensorId last = parts.back();
    parts.pop_back();
    const TensorId sum = graph.transient_like(last);
    // With no norm and no function, Activate is a plain addition.
    graph.add(op::Activate{.x = last, .residual = parts.back(), .y = sum});
    parts.back() = sum;
  }
  return parts;
}

TensorId BackwardNode::new_gradient_for(int input) {
  const TensorId dx = graph.transient_like(value_of(input));
  send(input, dx);
  return dx;
}

TensorId BackwardNode::parameter(std::optional<int> variable) const {
  if (!variable) return {};
  const Variable& wanted = network.variables()[*variable];
  return graph.master_slice(buffer::parameters, wanted.shape, wanted.offset);
}

TensorId BackwardNode::parameter_gradient(int variable) {
  const Variable& wanted = network.variables()[variable];
  // The gradient of a batch norm's fixed scale is thrown away.
  if (!wanted.is_parameter()) return graph.master_transient(wanted.shape);
  written.push_back(variable);
  return graph.master_slice(buffer::gradients, wanted.shape, wanted.offset);
}

TensorId BackwardNode::append_loss(TensorId logits, Index head) const {
  const Shape shape = graph[logits].shape;
  const op::SoftmaxCrossEntropy loss{
      .logits = logits,
      .targets = graph.master_slice(buffer::targets, shape),
      .sample_weights = graph.flat(buffer::sample_weights, shape.n, head * shape.n),
      .loss_scale = loss_scale_tensor(graph),
      .losses = graph.flat(buffer::losses, shape.n, head * shape.n),
      .dlogits = graph.transient_like(logits)};
  if (forward.loss == Loss::softmax_cross_entropy) {
    graph.add(loss);
  } else {
    graph.add(op::ElementLoss{forward.loss, logits, loss.targets,
                              graph.master_slice(buffer::target_weights, shape),
                              loss.sample_weights, loss.loss_scale, loss.losses, loss.dlogits});
  }
  return loss.dlogits;
}

void append_backward(Graph& graph, const Network& network, const ForwardPass& forward,
                     const BackwardHooks& hooks) {
  const auto count = static_cast<int>(forward.nodes.size());
  BackwardNode step{graph, network, forward, hooks, count - 1, {}};
  step.incoming.resize(count);
  step.incoming.back().push_back(step.append_loss(step.tensors().value, 0));
  for (; step.node >= 0; --step.node) {
    if (!step.tensors().wants_gradient) continue;
    std::visit([&](const auto& layer) { layer.backward(step); }, forward.nodes[step.node].layer);
    for (const int variable : std::exchange(step.written, {})) {
      if (hooks.finished) hooks.finished(variable);
    }
  }
}

TensorId loss_scale_tensor(Graph& graph) {
  if (!needs_loss_scaling(graph.precision())) return {};
  return graph.flat(buffer::loss_scale, op::LossScaleField::count);
}

}  // namespace residua
