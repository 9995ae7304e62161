// Builds the backward pass by reverse-mode differentiation of the fused nodes. It visits them from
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
namespace {

class Backward {
 public:
  Backward(Graph& graph, const Network& network, const ForwardPass& forward,
           const BackwardHooks& hooks)
      : graph_(graph),
        network_(network),
        forward_(forward),
        hooks_(hooks),
        incoming_(forward.nodes.size()) {}

  void append() {
    incoming_.back().push_back(append_loss());
    for (node_ = static_cast<int>(forward_.nodes.size()) - 1; node_ >= 0; --node_) {
      if (!wants_gradient(node_)) continue;
      std::visit([this](const auto& layer) { differentiate(layer); }, forward_.nodes[node_].layer);
      for (const int variable : std::exchange(written_, {})) {
        if (hooks_.finished) hooks_.finished(variable);
      }
    }
  }

 private:
  TensorId append_loss() {
    const TensorId logits = forward_.tensors.back().value;
    const Shape shape = graph_[logits].shape;
    const op::SoftmaxCrossEntropy loss{
        .logits = logits,
        .targets = graph_.master_slice(buffer::targets, shape),
        .sample_weights = graph_.flat(buffer::sample_weights, shape.n),
        .loss_scale = loss_scale_tensor(graph_),
        .losses = graph_.flat(buffer::losses, shape.n),
        .dlogits = graph_.transient_like(logits)};
    graph_.add(loss);
    return loss.dlogits;
  }

  void differentiate(const layer::Input& /*input*/) {}

  void differentiate(const layer::Conv& conv) {
    const TensorId dy = gradient();
    if (hooks_.at_convolution) hooks_.at_convolution(conv.weight, value(input()), dy);
    graph_.add(op::Convolution{op::ConvDirection::weight_gradient, conv.window, conv.groups,
                               value(input()), variable_gradient(conv.weight), dy});
    if (!wants_gradient(input())) return;
    const Variable& filter = network_.variables()[conv.weight];
    const TensorId weight = graph_.master_slice(buffer::parameters, filter.shape, filter.offset);
    graph_.add(op::Convolution{op::ConvDirection::data_gradient, conv.window, conv.groups,
                               new_gradient_for(input()), weight, dy});
  }

  void differentiate(const layer::Bias& bias) {
    const TensorId dy = gradient();
    graph_.add(op::BiasGradient{dy, variable_gradient(bias.bias)});
    incoming_[input()].push_back(dy);
  }

  void differentiate(layer::Activation activation) {
    // Nothing before a frozen batch norm learns, so what is sent that way is never read.
    for (std::optional<layer::Norm>* norm : {&activation.norm, &activation.residual_norm}) {
      if (*norm && network_.variables()[(*norm)->gamma].frozen) norm->reset();
    }
    const NodeTensors& saved = forward_.tensors[node_];
    const bool has_residual = forward_.nodes[node_].inputs.size() == 2;
    // A residual block's input gets two gradients, which GateGradient adds as it reads them.
    const std::vector<TensorId>& parts = gradient_parts(2);
    op::GateGradient gate{.dy = parts[0], .mask = saved.mask};
    if (parts.size() == 2) gate.other_dy = parts[1];
    // Batch norm's second pass can apply the mask again, which is cheaper than storing the result.
    const bool stores = gate.other_dy || (gate.mask && (has_residual || !activation.norm));
    if (stores) gate.gated = graph_.transient_like(gate.dy);

    const TensorId gated = stores ? gate.gated : gate.dy;
    if (activation.norm) {
      differentiate_norm(*activation.norm, saved.norm, input(), gate);
    } else {
      if (stores) graph_.add(gate);
      incoming_[input()].push_back(gated);
    }
    if (activation.residual_norm) {
      differentiate_norm(*activation.residual_norm, saved.residual_norm, input(1), {.dy = gated});
    } else if (has_residual) {
      incoming_[input(1)].push_back(gated);
    }
  }

  /// Appends both backward passes through a batch norm of the node `source`. `gate` says how to
  /// form the gradient of the norm's output; this function adds the sums to it.
  void differentiate_norm(const layer::Norm& norm, TensorId coefficients, int source,
                          op::GateGradient gate) {
    const Shape shape = graph_[value(source)].shape;
    gate.x = value(source);
    gate.norm = coefficients;
    gate.sums = graph_.transient(table_shape(2, shape.c), DType::f64);
    graph_.add(gate);
    // With synchronised batch norm, the sums' mean over the ranks and this rank's count give the
    // same coefficients as their total and the global count. The mean also makes dgamma and dbeta
    // come out right when the gradient exchange later adds them over the ranks.
    const TensorId sums =
        forward_.norm_ranks > 1 ? graph_.all_reduced(gate.sums, /*mean=*/true) : gate.sums;
    const TensorId dx_coeffs = graph_.master_transient(table_shape(op::DxRow::count, shape.c));
    graph_.add(op::NormGradientCoefficients{sums, coefficients, dx_coeffs,
                                            variable_gradient(norm.gamma),
                                            variable_gradient(norm.beta), shape.rows()});
    if (!wants_gradient(source)) return;
    graph_.add(op::NormDataGradient{gate.gated ? gate.gated : gate.dy,
                                    gate.gated ? TensorId{} : gate.mask, gate.x, dx_coeffs,
                                    new_gradient_for(source)});
  }

  void differentiate(const layer::MaxPool& pool) {
    graph_.add(op::MaxPoolGradient{pool.window, gradient(), forward_.tensors[node_].argmax,
                                   new_gradient_for(input())});
  }

  void differentiate(const layer::GlobalAveragePool& /*pool*/) {
    graph_.add(op::GlobalAveragePoolGradient{gradient(), new_gradient_for(input())});
  }

  void differentiate(const layer::Subsample& subsample) {
    graph_.add(op::SubsampleGradient{subsample.stride, gradient(), new_gradient_for(input())});
  }

  void differentiate(const layer::Dropout& /*dropout*/) {
    const TensorId dy = gradient();
    append_dropout(graph_, forward_.tensors[node_], dy, new_gradient_for(input()));
  }

  /// Returns the current node's incoming gradients, added up until at most `most` tensors are left.
  const std::vector<TensorId>& gradient_parts(std::size_t most) {
    std::vector<TensorId>& parts = incoming_[node_];
    while (parts.size() > most) {
      const TensorId last = parts.back();
      parts.pop_back();
      const TensorId sum = graph_.transient_like(last);
      // With no norm and no ReLU, Activate is a plain addition.
      graph_.add(op::Activate{.x = last, .residual = parts.back(), .y = sum});
      parts.back() = sum;
    }
    return parts;
  }

  TensorId gradient() { return gradient_parts(1).front(); }

  /// Declares a gradient that is sent to `node`. The caller appends the operation that writes it.
  TensorId new_gradient_for(int node) {
    return incoming_[node].emplace_back(graph_.transient_like(value(node)));
  }

  TensorId variable_gradient(int position) {
    const Variable& variable = network_.variables()[position];
    // The gradient of a batch norm's fixed scale is thrown away.
    if (!variable.is_parameter()) return graph_.master_transient(variable.shape);
    written_.push_back(position);
    return graph_.master_slice(buffer::gradients, variable.shape, variable.offset);
  }

  [[nodiscard]] int input(int position = 0) const { return forward_.nodes[node_].inputs[position]; }
  [[nodiscard]] TensorId value(int node) const { return forward_.tensors[node].value; }
  [[nodiscard]] bool wants_gradient(int node) const {
    return forward_.tensors[node].wants_gradient;
  }

  Graph& graph_;
  const Network& network_;
  const ForwardPass& forward_;
  const BackwardHooks& hooks_;
  /// For each node, these are the gradients that its users have sent, not yet added up.
  std::vector<std::vector<TensorId>> incoming_;
  /// These are the variables whose gradients the current node has written.
  std::vector<int> written_;
  int node_ = 0;
};

}  // namespace

void append_backward(Graph& graph, const Network& network, const ForwardPass& forward,
                     const BackwardHooks& hooks) {
  Backward(graph, network, forward, hooks).append();
}

TensorId loss_scale_tensor(Graph& graph) {
  if (!needs_loss_scaling(graph.precision())) return {};
  return graph.flat(buffer::loss_scale, op::LossScaleField::count);
}

}  // namespace residua
