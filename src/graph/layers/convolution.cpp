// Convolutions. A linear layer is one whose window covers its input.
#include <cmath>

#include "graph/layers/recording.h"

namespace residua {
namespace {

struct Filter {
  Variable::Kind kind;
  Window window;
  Index outputs, groups;
  Init init;
  bool bias;
};

Value record_filter(Value x, const std::string& name, const Filter& filter) {
  const Shape shape = filter.window.filter_shape(filter.outputs, x.channels() / filter.groups);
  Variable weight{name + ".weight", filter.kind, shape, Variable::Draw::uniform};
  const double bound = weight.magnitude = 1 / std::sqrt(weight.fan_in());
  if (filter.init != Init::uniform_fan_in) {
    const double fan =
        filter.init == Init::he_fan_in ? weight.fan_in() : static_cast<double>(shape.rows());
    weight.draw = Variable::Draw::normal;
    weight.magnitude = std::sqrt(2 / fan);
  }
  layer::Conv conv{filter.window, filter.groups, x.network().add_variable(weight)};
  if (filter.bias) {
    conv.bias =
        x.network().add_variable({name + ".bias", Variable::Kind::bias,
                                  vector_shape(filter.outputs), Variable::Draw::uniform, bound});
  }
  const Value y = record(x, conv, filter.window.output_shape(shape_of(x), filter.outputs));
  return filter.bias ? record(y, layer::Activation{.bias = conv.bias}, shape_of(y)) : y;
}

Value record_matrix(Value x, const std::string& name, const Window& window,
                    const LinearOptions& options) {
  if (options.outputs < 1)
    fail_usage("{}: {} outputs.", name, options.outputs, Remedy("Ask for at least 1."));
  return record_filter(x, name,
                       {Variable::Kind::matrix, window, options.outputs, 1, options.init, true});
}

}  // namespace

Value conv(Value x, const std::string& name, const ConvOptions& options) {
  return conv(x, name, {options.kernel, options.kernel}, options);
}

Value conv(Value x, const std::string& name, KernelSize kernel, const ConvOptions& options) {
  const Window window =
      checked_window(x, name, kernel, options.stride,
                     options.padding == -1 ? std::nullopt : std::optional(options.padding));
  if (options.channels < 1 || options.groups < 1 || x.channels() % options.groups != 0 ||
      options.channels % options.groups != 0) {
    fail_usage("{}: {} to {} channels in {} groups. Both must be positive multiples of the groups.",
               name, x.channels(), options.channels, options.groups);
  }
  return record_filter(x, name,
                       {Variable::Kind::filter, window, options.channels, options.groups,
                        options.init, options.bias});
}

Value linear(Value x, const std::string& name, const LinearOptions& options) {
  return record_matrix(x, name, {{.kernel = x.height()}, {.kernel = x.width()}}, options);
}

Value pointwise_linear(Value x, const std::string& name, const LinearOptions& options) {
  return record_matrix(x, name, {}, options);
}

void layer::Conv::forward(const ForwardNode& node) const {
  node.graph.add(op::Convolution{op::ConvDirection::forward, window, groups, node.inputs[0],
                                 node.variable(weight), node.tensors.value});
}

void layer::Conv::backward(BackwardNode& node) const {
  const TensorId x = node.value_of(0);
  const TensorId dy = node.gradient();
  if (node.hooks.at_convolution) node.hooks.at_convolution(weight, x, dy);
  node.graph.add(op::Convolution{op::ConvDirection::weight_gradient, window, groups, x,
                                 node.parameter_gradient(weight), dy});
  if (!node.wants_gradient(0)) return;
  node.graph.add(op::Convolution{op::ConvDirection::data_gradient, window, groups,
                                 node.new_gradient_for(0), node.parameter(weight), dy});
}

std::string layer::Conv::onnx(OnnxNode& node) const {
  const Variable& filter = node.network().variables()[weight];
  const Shape shape = filter.shape;
  if (filter.kind == Variable::Kind::matrix && node.node().shape.area() == 1) {
    const std::string product =
        node.add("Gemm", {node.add("Flatten", node.inputs()), node.variable(weight, {})},
                 {{"transB", Index{1}}});
    return node.add("Unsqueeze", {product, node.constant({2, 3})});
  }
  OnnxNode::Attributes attributes = OnnxNode::attributes_of(window);
  attributes["group"] = groups;
  return node.add("Conv",
                  {node.inputs()[0], node.variable(weight, {shape.n, shape.c, shape.h, shape.w})},
                  attributes);
}

}  // namespace residua
