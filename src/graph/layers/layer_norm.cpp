// Layer norm over each pixel's channels (Ba et al. 2016), as ConvNeXt has it.
#include "graph/layers/recording.h"

namespace residua {

Value layer_norm(Value x, const std::string& name, double epsilon) {
  const bool in_range = epsilon > 0;
  if (!in_range) fail_usage("{}: epsilon {}. It must be positive.", name, epsilon);
  const layer::Activation affine{
      .scale = record_vector(x, name + ".weight", Variable::Kind::norm, 1),
      .bias = record_vector(x, name + ".bias", Variable::Kind::norm, 0)};
  return record(record(x, layer::LayerNorm{epsilon}, shape_of(x)), affine, shape_of(x));
}

void layer::LayerNorm::forward(const ForwardNode& node) const {
  const TensorId inverse_deviation =
      node.save(node.output_shape().with_channels(1), master_type(node.graph.precision()));
  node.graph.add(op::LayerNorm{node.inputs[0], node.tensors.value, inverse_deviation, epsilon});
}

// NOLINTNEXTLINE(*-convert-member-functions-to-static): every layer has the same methods.
void layer::LayerNorm::backward(BackwardNode& node) const {
  node.graph.add(op::LayerNormGradient{node.gradient(), node.tensors().value, node.tensors().saved,
                                       node.new_gradient_for(0)});
}

// ONNX's own LayerNormalization came with opset 17, and normalises the last dimensions.
std::string layer::LayerNorm::onnx(OnnxNode& node) const {
  const auto mean = [&](const std::string& values) {
    return node.add("ReduceMean", {values}, {{"axes", OnnxNode::Integers{1}}});
  };
  const std::string x = node.inputs()[0];
  const std::string centered = node.add("Sub", {x, mean(x)});
  const std::string variance = node.add("Add", {mean(node.add("Mul", {centered, centered})),
                                                node.constant(static_cast<float>(epsilon))});
  return node.add("Div", {centered, node.add("Sqrt", {variance})});
}

}  // namespace residua
