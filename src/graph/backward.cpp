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
        arriving_(forward.nodes.size()) {}

  void append() {
    arriving_.back().push_back(append_loss());
    for (node_ = static_cast<int>(forward_.nodes.size()) - 1; node_ >= 0; --node_) {
      if (!wants_gradient(node_)) continue;
      std::visit([this](const auto& layer) { derive(layer); }, forward_.nodes[node_].layer);
      for (const int variable : std::exchange(written_, {})) {
        if (hooks_.finished) hooks_.finished(variable);
      }
    }
  }

 private:
  TensorId append_loss() {
    const TensorId logits = forward_.tensors.back().value;
    const Shape shape = graph_[logits].shape;
    const DType master = master_type(graph_.precision());
    const op::SoftmaxCrossEntropy loss{
        .logits = logits,
        .targets = graph_.persistent(buffer::targets, shape, master),
        .sample_weights = graph_.persistent(buffer::sample_weights, vector_shape(shape.n), master),
        .loss_scale = loss_scale_tensor(graph_),
        .losses = graph_.persistent(buffer::losses, vector_shape(shape.n), master),
        .dlogits = like(logits)};
    graph_.add(loss);
    return loss.dlogits;
  }

  void derive(const layer::Input& /*input*/) {}

  void derive(const layer::Conv& conv) {
    const TensorId dy = gradient();
    if (hooks_.at_convolution) hooks_.at_convolution(conv.weight, value(input()), dy);
    graph_.add(op::Convolution{op::ConvDirection::weight_gradient, conv.window, conv.groups,
                               value(input()), variable_gradient(conv.weight), dy});
    if (!wants_gradient(input())) return;
    const TensorId weight = variable_tensor(graph_, network_.variables()[conv.weight]);
    graph_.add(op::Convolution{op::ConvDirection::data_gradient, conv.window, conv.groups,
                               new_gradient_for(input()), weight, dy});
  }

  void derive(const layer::Bias& bias) {
    const TensorId dy = gradient();
    graph_.add(op::BiasGradient{dy, variable_gradient(bias.bias)});
    arriving_[input()].push_back(dy);
  }

  void derive(layer::Activation activation) {
    // Nothing before a frozen batch norm learns, so what is sent that way is never read.
    for (std::optional<layer::Norm>* norm : {&activation.norm, &activation.residual_norm}) {
      if (*norm && network_.variables()[(*norm)->gamma].frozen) norm->reset();
    }
    const NodeTensors& saved = forward_.tensors[node_];
    const bool has_residual = forward_.nodes[node_].inputs.size() == 2;
    // Where a residual branch leaves, two gradients arrive; the first pass adds them as it reads.
    const std::vector<TensorId>& parts = gradient_parts(2);
    op::GateGradient gate;
    gate.dy = parts[0];
    gate.other_dy = parts.size() == 2 ? parts[1] : TensorId{};
    gate.mask = saved.choices;
    // Batch norm's second pass can apply the mask again, which is cheaper than storing the result.
    const bool stores = gate.other_dy || (gate.mask && (has_residual || !activation.norm));
    if (stores) gate.gated = like(gate.dy);

    const TensorId gated = stores ? gate.gated : gate.dy;
    if (activation.norm) {
      derive_norm(*activation.norm, saved.norm, input(), gate);
    } else {
      if (stores) graph_.add(gate);
      arriving_[input()].push_back(gated);
    }
    if (activation.residual_norm) {
      op::GateGradient open_gate;
      open_gate.dy = gated;
      derive_norm(*activation.residual_norm, saved.residual_norm, input(1), open_gate);
    } else if (has_residual) {
      arriving_[input(1)].push_back(gated);
    }
  }

  void derive_norm(const layer::Norm& norm, TensorId coefficients, int source,
                   op::GateGradient gate) {
    const Shape shape = graph_[value(source)].shape;
    gate.x = value(source);
    gate.norm = coefficients;
    gate.sums = graph_.transient(table_shape(2, shape.c), DType::f64);
    graph_.add(gate);
    // The mean with this rank's count gives the same slopes as the sum with everyone's, and
    // gradients that come out right when the ranks' are added up.
    const TensorId sums =
        forward_.norm_ranks > 1 ? graph_.all_reduced(gate.sums, /*mean=*/true) : gate.sums;
    const TensorId slopes = graph_.transient(table_shape(op::SlopeRow::count, shape.c),
                                             master_type(graph_.precision()));
    graph_.add(op::NormGradientCoefficients{sums, coefficients, slopes,
                                            variable_gradient(norm.gamma),
                                            variable_gradient(norm.beta), shape.rows()});
    if (!wants_gradient(source)) return;
    graph_.add(op::NormDataGradient{gate.gated ? gate.gated : gate.dy,
                                    gate.gated ? TensorId{} : gate.mask, gate.x, slopes,
                                    new_gradient_for(source)});
  }

  void derive(const layer::MaxPool& pool) {
    graph_.add(op::MaxPoolGradient{pool.window, gradient(), forward_.tensors[node_].choices,
                                   new_gradient_for(input())});
  }

  void derive(const layer::GlobalAveragePool& /*pool*/) {
    graph_.add(op::GlobalAveragePoolGradient{gradient(), new_gradient_for(input())});
  }

  void derive(const layer::Subsample& subsample) {
    graph_.add(op::SubsampleGradient{subsample.stride, gradient(), new_gradient_for(input())});
  }

  void derive(const layer::Dropout& /*dropout*/) {
    const TensorId dy = gradient();
    append_dropout(graph_, forward_.tensors[node_], dy, new_gradient_for(input()));
  }

  /// What has arrived for the current node, added up until at most `most` tensors are left.
  const std::vector<TensorId>& gradient_parts(std::size_t most) {
    std::vector<TensorId>& parts = arriving_[node_];
    while (parts.size() > most) {
      op::Activate sum;
      sum.x = parts.back();
      parts.pop_back();
      sum.residual = parts.back();
      sum.y = parts.back() = like(sum.x);
      graph_.add(sum);
    }
    return parts;
  }

  TensorId gradient() { return gradient_parts(1).front(); }

  TensorId new_gradient_for(int node) { return arriving_[node].emplace_back(like(value(node))); }

  TensorId variable_gradient(int position) {
    const Variable& variable = network_.variables()[position];
    // The gradient of a batch norm's fixed scale is thrown away.
    if (!variable.trained())
      return graph_.transient(variable.shape, master_type(graph_.precision()));
    written_.push_back(position);
    return variable_tensor(graph_, variable, buffer::gradients);
  }

  TensorId like(TensorId id) { return graph_.transient(graph_[id].shape, graph_[id].type); }

  [[nodiscard]] int input(int position = 0) const { return forward_.nodes[node_].inputs[position]; }
  [[nodiscard]] TensorId value(int node) const { return forward_.tensors[node].value; }
  [[nodiscard]] bool wants_gradient(int node) const {
    return forward_.tensors[node].wants_gradient;
  }

  Graph& graph_;
  const Network& network_;
  const ForwardPass& forward_;
  const BackwardHooks& hooks_;
  /// Per node, the gradients sent by its users, not yet added up.
  std::vector<std::vector<TensorId>> arriving_;
  /// The variables whose gradients the current node has written.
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
  return graph.persistent(buffer::loss_scale, vector_shape(op::LossScaleField::count),
                          master_type(graph.precision()));
}

}  // namespace residua
