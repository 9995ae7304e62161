// Builds the forward pass: fuses the network's nodes, and then appends each node's operations in
// order. Nothing here decides what to keep for the backward pass, except masks and argmaxes. An
// activation stays alive simply because a later operation reads it (backend/memory_plan.h).
#include "graph/forward.h"

#include <algorithm>

#include "base/error.h"
#include "base/overloaded.h"
#include "graph/buffers.h"

namespace residua {
namespace {

/// Appends the operations of one node, whose output tensor exists already.
struct NodeForward {
  Graph& graph;
  const Network& network;
  const ForwardOptions& options;
  Pass pass;
  TensorId x;
  TensorId residual;
  NodeTensors& tensors;

  void operator()(const layer::Input& /*input*/) const {
    const PixelStatistics& statistics = options.statistics;
    op::NormalizePixels normalize{
        .pixels = graph.persistent(buffer::pixels, output_shape(), DType::u8), .y = tensors.value};
    for (std::size_t c = 0; c < normalize.scale.size(); ++c) {
      normalize.scale[c] = static_cast<float>(1 / (255 * statistics.deviation[c]));
      normalize.shift[c] = static_cast<float>(-statistics.mean[c] / statistics.deviation[c]);
    }
    graph.add(normalize);
  }

  void operator()(const layer::Conv& conv) const {
    graph.add(op::Convolution{op::ConvDirection::forward, conv.window, conv.groups, x,
                              variable(conv.weight), tensors.value});
  }

  void operator()(const layer::Bias& bias) const {
    graph.add(op::AddBias{x, variable(bias.bias), tensors.value});
  }

  void operator()(const layer::Activation& activation) const {
    if (activation.residual_norm) {
      tensors.residual_norm = norm_coefficients(*activation.residual_norm, residual);
    }
    if (activation.norm) tensors.norm = norm_coefficients(*activation.norm, x);
    if (activation.relu) tensors.mask = saved_bytes(mask_shape(output_shape()));
    graph.add(op::Activate{x, tensors.norm, residual, tensors.residual_norm, tensors.value,
                           tensors.mask, activation.relu});
  }

  void operator()(const layer::MaxPool& pool) const {
    tensors.argmax = saved_bytes(output_shape());
    graph.add(op::MaxPool{pool.window, x, tensors.value, tensors.argmax});
  }

  void operator()(const layer::GlobalAveragePool& /*pool*/) const {
    graph.add(op::GlobalAveragePool{x, tensors.value});
  }

  void operator()(const layer::Subsample& subsample) const {
    graph.add(op::Subsample{subsample.stride, x, tensors.value});
  }

  void operator()(const layer::Dropout& dropout) const {
    if (pass == Pass::training) {
      tensors.mask = graph.persistent(dropout.mask_buffer(), mask_shape(output_shape()), DType::u8);
      tensors.norm = graph.master_slice(dropout.table_buffer(),
                                        table_shape(op::NormRow::count, output_shape().c));
    }
    append_dropout(graph, tensors, x, tensors.value);
  }

  [[nodiscard]] Shape output_shape() const { return graph[tensors.value].shape; }

  [[nodiscard]] TensorId variable(int position) const {
    const Variable& wanted = network.variables()[position];
    const bool averaged = options.averaged && pass == Pass::inference;
    return graph.master_slice(buffer_of(wanted, averaged), wanted.shape, wanted.offset);
  }

  /// Declares a mask or an argmax for the backward pass, unless that will not reach this node.
  [[nodiscard]] TensorId saved_bytes(Shape shape) const {
    const bool needed = pass == Pass::training && tensors.wants_gradient;
    return needed ? graph.transient(shape, DType::u8) : TensorId{};
  }

  /// Appends the operations that reduce a batch norm of `input` to a table of op::NormRow.
  [[nodiscard]] TensorId norm_coefficients(const layer::Norm& norm, TensorId input) const {
    const Shape shape = graph[input].shape;
    const Index norm_ranks = options.norm_ranks;
    const bool uses_running = pass == Pass::inference || network.variables()[norm.gamma].frozen;
    if (pass == Pass::training && !uses_running && norm_ranks * shape.rows() < 2) {
      fail_usage("batch norm would see one value per channel, which has no variance.",
                 Remedy("Raise --batch-size or --image-size."));
    }
    TensorId sums;
    if (!uses_running) {
      sums = graph.transient(table_shape(2, shape.c), DType::f64);
      graph.add(op::ChannelMoments{input, sums});
      if (norm_ranks > 1) sums = graph.all_reduced(sums, /*mean=*/false);
    }
    const TensorId coefficients = graph.master_transient(table_shape(op::NormRow::count, shape.c));
    graph.add(op::NormCoefficients{.sums = sums,
                                   .gamma = variable(norm.gamma),
                                   .beta = variable(norm.beta),
                                   .running_mean = variable(norm.running_mean),
                                   .running_variance = variable(norm.running_variance),
                                   .norm = coefficients,
                                   .count = norm_ranks * shape.rows(),
                                   .epsilon = norm.options.epsilon,
                                   .momentum = pass == Pass::training ? norm.options.momentum : 1});
    return coefficients;
  }
};

bool layer_learns(const Network& network, const Layer& layer) {
  const auto learns = [&](int variable) { return network.variables()[variable].learns(); };
  return std::visit(
      Overloaded{[&](const layer::Conv& conv) { return learns(conv.weight); },
                 [&](const layer::Bias& bias) { return learns(bias.bias); },
                 [&](const layer::Activation& activation) {
                   return (activation.norm && learns(activation.norm->beta)) ||
                          (activation.residual_norm && learns(activation.residual_norm->beta));
                 },
                 [](const auto&) { return false; }},
      layer);
}

}  // namespace

ForwardPass append_forward(Graph& graph, const Network& network, Index batch_size, Pass pass,
                           const ForwardOptions& options) {
  if (pass == Pass::accumulation || pass == Pass::curvature) pass = Pass::training;
  ForwardPass forward{fuse_activations(network.nodes()), {}, options.norm_ranks};
  const DType type = activation_type(graph.precision());
  for (const Node& node : forward.nodes) {
    const auto input = [&](std::size_t position) {
      return position < node.inputs.size() ? forward.tensors[node.inputs[position]].value
                                           : TensorId{};
    };
    const Shape shape{batch_size, node.shape.h, node.shape.w, node.shape.c};
    NodeTensors tensors;
    tensors.value = &node == &forward.nodes.back() ? graph.persistent(buffer::logits, shape, type)
                                                   : graph.transient(shape, type);
    tensors.wants_gradient =
        layer_learns(network, node.layer) || std::ranges::any_of(node.inputs, [&](int source) {
          return forward.tensors[source].wants_gradient;
        });
    std::visit(NodeForward{graph, network, options, pass, input(0), input(1), tensors}, node.layer);
    forward.tensors.push_back(tensors);
  }
  return forward;
}

void append_dropout(Graph& graph, const NodeTensors& node, TensorId from, TensorId to) {
  const TensorId masked = node.mask ? graph.transient_like(from) : from;
  // GateGradient only applies the mask here, and Activate only scales.
  if (node.mask) graph.add(op::GateGradient{.dy = from, .mask = node.mask, .gated = masked});
  graph.add(op::Activate{.x = masked, .norm = node.norm, .y = to});
}

std::string_view buffer_of(const Variable& variable, bool averaged) {
  if (averaged)
    return variable.is_parameter() ? buffer::average_parameters : buffer::average_statistics;
  return variable.is_parameter() ? buffer::parameters : buffer::statistics;
}

}  // namespace residua
