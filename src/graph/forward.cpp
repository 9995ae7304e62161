#include "graph/forward.h"

#include <algorithm>

#include "base/error.h"
#include "base/overloaded.h"
#include "graph/buffers.h"
#include "graph/fusion.h"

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
  NodeTensors& made;

  void operator()(const layer::Input& /*input*/) const {
    const PixelStatistics& statistics = options.statistics;
    op::NormalizePixels normalize{
        .pixels = graph.persistent(buffer::pixels, output_shape(), DType::u8), .y = made.value};
    for (std::size_t c = 0; c < normalize.scale.size(); ++c) {
      normalize.scale[c] = static_cast<float>(1 / (255 * statistics.deviation[c]));
      normalize.shift[c] = static_cast<float>(-statistics.mean[c] / statistics.deviation[c]);
    }
    graph.add(normalize);
  }

  void operator()(const layer::Conv& conv) const {
    graph.add(op::Convolution{op::ConvDirection::forward, conv.window, conv.groups, x,
                              variable(conv.weight), made.value});
  }

  void operator()(const layer::Bias& bias) const {
    graph.add(op::AddBias{x, variable(bias.bias), made.value});
  }

  void operator()(const layer::Activation& activation) const {
    if (activation.residual_norm) {
      made.residual_norm = norm_coefficients(*activation.residual_norm, residual);
    }
    if (activation.norm) made.norm = norm_coefficients(*activation.norm, x);
    if (activation.relu) keep_choices(mask_shape(output_shape()));
    graph.add(op::Activate{x, made.norm, residual, made.residual_norm, made.value, made.choices,
                           activation.relu});
  }

  void operator()(const layer::MaxPool& pool) const {
    keep_choices(output_shape());
    graph.add(op::MaxPool{pool.window, x, made.value, made.choices});
  }

  void operator()(const layer::GlobalAveragePool& /*pool*/) const {
    graph.add(op::GlobalAveragePool{x, made.value});
  }

  void operator()(const layer::Subsample& subsample) const {
    graph.add(op::Subsample{subsample.stride, x, made.value});
  }

  void operator()(const layer::Dropout& dropout) const {
    if (pass == Pass::training) {
      made.choices = graph.persistent(dropout.mask_buffer(), mask_shape(output_shape()), DType::u8);
      made.norm = graph.persistent(dropout.table_buffer(),
                                   table_shape(op::NormRow::count, output_shape().c),
                                   master_type(graph.precision()));
    }
    append_dropout(graph, made, x, made.value);
  }

  [[nodiscard]] Shape output_shape() const { return graph[made.value].shape; }

  [[nodiscard]] TensorId variable(int position) const {
    const Variable& wanted = network.variables()[position];
    return variable_tensor(graph, wanted,
                           home_of(wanted, options.averaged && pass == Pass::inference));
  }

  void keep_choices(Shape shape) const {
    if (pass == Pass::training && made.wants_gradient)
      made.choices = graph.transient(shape, DType::u8);
  }

  [[nodiscard]] TensorId norm_coefficients(const layer::Norm& norm, TensorId input) const {
    const Shape shape = graph[input].shape;
    const Index norm_ranks = options.norm_ranks;
    const bool running = pass == Pass::inference || network.variables()[norm.gamma].frozen;
    if (pass == Pass::training && !running && norm_ranks * shape.rows() < 2) {
      fail_usage("batch norm would see one value per channel, which has no variance.",
                 Remedy("Raise --batch-size or --image-size."));
    }
    TensorId sums;
    if (!running) {
      sums = graph.transient(table_shape(2, shape.c), DType::f64);
      graph.add(op::ChannelMoments{input, sums});
      if (norm_ranks > 1) sums = graph.all_reduced(sums, /*mean=*/false);
    }
    const TensorId coefficients =
        graph.transient(table_shape(op::NormRow::count, shape.c), master_type(graph.precision()));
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

bool learns(const Network& network, const Layer& layer) {
  const auto live = [&](int variable) { return network.variables()[variable].learns(); };
  return std::visit(
      Overloaded{[&](const layer::Conv& conv) { return live(conv.weight); },
                 [&](const layer::Bias& bias) { return live(bias.bias); },
                 [&](const layer::Activation& activation) {
                   return (activation.norm && live(activation.norm->beta)) ||
                          (activation.residual_norm && live(activation.residual_norm->beta));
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
    NodeTensors made;
    made.value = &node == &forward.nodes.back() ? graph.persistent(buffer::logits, shape, type)
                                                : graph.transient(shape, type);
    made.wants_gradient =
        learns(network, node.layer) || std::ranges::any_of(node.inputs, [&](int source) {
          return forward.tensors[source].wants_gradient;
        });
    std::visit(NodeForward{graph, network, options, pass, input(0), input(1), made}, node.layer);
    forward.tensors.push_back(made);
  }
  return forward;
}

void append_dropout(Graph& graph, const NodeTensors& node, TensorId from, TensorId to) {
  op::Activate scale;
  scale.x = from;
  scale.norm = node.norm;
  scale.y = to;
  if (node.choices) {
    op::GateGradient gate;
    gate.dy = from;
    gate.mask = node.choices;
    gate.gated = scale.x = graph.transient(graph[from].shape, graph[from].type);
    graph.add(gate);
  }
  graph.add(scale);
}

TensorId variable_tensor(Graph& graph, const Variable& variable, std::string_view buffer) {
  const DType type = master_type(graph.precision());
  return graph.persistent(buffer, variable.shape, type, variable.offset * size_of(type));
}

TensorId variable_tensor(Graph& graph, const Variable& variable) {
  return variable_tensor(graph, variable, home_of(variable));
}

std::string_view home_of(const Variable& variable, bool averaged) {
  if (averaged) return variable.trained() ? buffer::average_parameters : buffer::average_statistics;
  return variable.trained() ? buffer::parameters : buffer::statistics;
}

}  // namespace residua
