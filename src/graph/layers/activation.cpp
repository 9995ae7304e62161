// Batch norm, scales and biases, and the activation functions. With the addition of two values of
// one shape, these are the parts of a layer::Activation.
#include <cmath>

#include "graph/layers/recording.h"

namespace residua {
namespace {

/// Appends the operations that reduce a batch norm of `x` to a table of op::NormRow.
TensorId append_norm_table(const ForwardNode& node, const layer::Norm& norm, TensorId x) {
  Graph& graph = node.graph;
  const Shape shape = graph[x].shape;
  const Index norm_ranks = node.options.norm_ranks;
  const bool trains = node.pass == Pass::training;
  const bool uses_running =
      node.pass == Pass::inference || node.network.variables()[norm.gamma].frozen;
  if (trains && !uses_running && norm_ranks * shape.rows() < 2) {
    fail_usage("batch norm would see one value per channel, which has no variance.",
               Remedy("Raise --batch-size or --image-size."));
  }
  TensorId sums;
  if (!uses_running) {
    sums = graph.transient(table_shape(2, shape.c), DType::f64);
    graph.add(op::ChannelMoments{x, sums});
    if (norm_ranks > 1) sums = graph.all_reduced(sums, /*mean=*/false);
  }
  const TensorId table = graph.master_transient(table_shape(op::NormRow::count, shape.c));
  graph.add(op::NormCoefficients{.sums = sums,
                                 .gamma = node.variable(norm.gamma),
                                 .beta = node.variable(norm.beta),
                                 .running_mean = node.variable(norm.running_mean),
                                 .running_variance = node.variable(norm.running_variance),
                                 .norm = table,
                                 .count = norm_ranks * shape.rows(),
                                 .epsilon = norm.options.epsilon,
                                 .momentum = trains ? norm.options.momentum : 1});
  return table;
}

/// Appends both backward passes through a batch norm of the node's `input`. `gate` says how to form
/// the gradient of the norm's output; this function adds the sums to it.
void differentiate_norm(BackwardNode& node, const layer::Norm& norm, TensorId table, int input,
                        op::GateGradient gate) {
  Graph& graph = node.graph;
  const Shape shape = graph[node.value_of(input)].shape;
  gate.x = node.value_of(input);
  gate.norm = table;
  gate.sums = graph.transient(table_shape(2, shape.c), DType::f64);
  graph.add(gate);
  // With synchronised batch norm, the sums' mean over the ranks and this rank's count give the
  // same coefficients as their total and the global count. The mean also makes dgamma and dbeta
  // come out right when the gradient exchange later adds them over the ranks.
  const TensorId sums =
      node.forward.norm_ranks > 1 ? graph.all_reduced(gate.sums, /*mean=*/true) : gate.sums;
  const TensorId dx_coeffs = graph.master_transient(table_shape(op::DxRow::count, shape.c));
  graph.add(op::NormGradientCoefficients{sums, table, dx_coeffs,
                                         node.parameter_gradient(norm.gamma),
                                         node.parameter_gradient(norm.beta), shape.rows()});
  if (!node.wants_gradient(input)) return;
  graph.add(op::NormDataGradient{gate.gated ? gate.gated : gate.dy,
                                 gate.gated ? TensorId{} : gate.mask, gate.x, dx_coeffs,
                                 node.new_gradient_for(input)});
}

/// Passes the gradient `dy` back through the scale and the bias, either of which may be absent.
void differentiate_affine(BackwardNode& node, const layer::Activation& layer, TensorId dy) {
  const auto learns = [&](std::optional<int> variable) {
    return variable && node.network.variables()[*variable].learns();
  };
  if (learns(layer.bias))
    node.graph.add(op::ChannelSum{.x = dy, .y = node.parameter_gradient(*layer.bias)});
  if (learns(layer.scale))
    node.graph.add(op::ChannelSum{dy, node.value_of(0), node.parameter_gradient(*layer.scale)});
  if (!node.wants_gradient(0)) return;
  if (layer.scale) {
    node.graph.add(
        op::Activate{.x = dy, .y = node.new_gradient_for(0), .scale = node.parameter(layer.scale)});
  } else {
    node.send(0, dy);
  }
}

}  // namespace

#define RESIDUA_LAYER_FUNCTION(name)                                                  \
  Value name(Value x) {                                                               \
    return record(x, layer::Activation{.function = Nonlinearity::name}, shape_of(x)); \
  }
RESIDUA_ACTIVATIONS(RESIDUA_LAYER_FUNCTION)
#undef RESIDUA_LAYER_FUNCTION

Value batch_norm(Value x, const std::string& name, const BatchNormOptions& options) {
  const bool in_range = options.epsilon > 0 && options.momentum >= 0 && options.momentum <= 1;
  if (!in_range) {
    fail_usage("{}: epsilon {}, momentum {}. Epsilon must be positive and momentum from 0 to 1.",
               name, options.epsilon, options.momentum);
  }
  using Kind = Variable::Kind;
  const layer::Norm norm{
      .gamma =
          record_vector(x, name + ".weight", options.learn_scale ? Kind::norm : Kind::statistic,
                        options.initial_scale),
      .beta = record_vector(x, name + ".bias", Kind::norm, 0),
      .running_mean = record_vector(x, name + ".running_mean", Kind::statistic, 0),
      .running_variance = record_vector(x, name + ".running_var", Kind::statistic, 1),
      .options = options};
  return record(x, layer::Activation{.norm = norm}, shape_of(x));
}

Value layer_scale(Value x, const std::string& name, double initial_scale) {
  if (!std::isfinite(initial_scale))
    fail_usage("{}: scale {}. It must be finite.", name, initial_scale);
  const int scale = record_vector(x, name, Variable::Kind::norm, initial_scale);
  return record(x, layer::Activation{.scale = scale}, shape_of(x));
}

void layer::Activation::forward(const ForwardNode& node) const {
  NodeTensors& tensors = node.tensors;
  op::Activate activate{.x = node.inputs[0],
                        .y = tensors.value,
                        .function = function,
                        .scale = node.variable(scale),
                        .bias = node.variable(bias)};
  if (node.inputs.size() == 2) activate.residual = node.inputs[1];
  if (residual_norm) {
    activate.residual_norm = tensors.residual_norm =
        append_norm_table(node, *residual_norm, activate.residual);
  }
  if (norm) activate.norm = tensors.norm = append_norm_table(node, *norm, activate.x);
  if (function == Nonlinearity::relu)
    activate.mask = node.save(mask_shape(node.output_shape()), DType::u8);
  node.graph.add(activate);
}

void layer::Activation::backward(BackwardNode& node) const {
  // Nothing before a frozen batch norm learns, so what is sent that way is never read.
  const auto learns = [&](const std::optional<Norm>& which) {
    return which && !node.network.variables()[which->gamma].frozen;
  };
  const NodeTensors& tensors = node.tensors();
  const bool has_residual = node.inputs().size() == 2;
  // A residual block's input gets two gradients, which GateGradient adds as it reads them.
  const std::vector<TensorId>& parts = node.gradient_parts(2);
  op::GateGradient gate{.dy = parts[0], .mask = tensors.saved};
  if (parts.size() == 2) gate.other_dy = parts[1];
  if (slope_needs_input(function)) {
    gate.function = function;
    gate.x = node.value_of(0);
    gate.scale = node.parameter(scale);
    gate.bias = node.parameter(bias);
  }
  // Batch norm's second pass can apply a mask again, which is cheaper than storing the result.
  const bool stores = gate.other_dy || slope_needs_input(function) ||
                      (gate.mask && (has_residual || !learns(norm)));
  if (stores) gate.gated = node.graph.transient_like(gate.dy);

  const TensorId gated = stores ? gate.gated : gate.dy;
  if (learns(norm)) {
    differentiate_norm(node, *norm, tensors.norm, 0, gate);
  } else {
    if (stores) node.graph.add(gate);
    differentiate_affine(node, *this, gated);
  }
  if (learns(residual_norm)) {
    differentiate_norm(node, *residual_norm, tensors.residual_norm, 1, {.dy = gated});
  } else if (has_residual) {
    node.send(1, gated);
  }
}

// A network is exported as it was recorded, so the node has no `residual_norm`.
std::string layer::Activation::onnx(OnnxNode& node) const {
  const std::vector<std::string> inputs = node.inputs();
  std::string y = inputs[0];
  if (norm) {
    y = node.add("BatchNormalization",
                 {y, node.variable(norm->gamma, {}), node.variable(norm->beta, {}),
                  node.variable(norm->running_mean, {}), node.variable(norm->running_variance, {})},
                 {{"epsilon", static_cast<float>(norm->options.epsilon)}});
  }
  const OnnxNode::Integers per_channel{node.node().shape.c, 1, 1};
  if (scale) y = node.add("Mul", {y, node.variable(*scale, per_channel)});
  if (bias) y = node.add("Add", {y, node.variable(*bias, per_channel)});
  if (inputs.size() == 2) y = node.add("Add", {y, inputs[1]});
  return node.function(function, y);
}

}  // namespace residua
