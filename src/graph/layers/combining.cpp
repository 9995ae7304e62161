// The layers with several inputs: sums and products, with broadcast, and concatenation.
#include "graph/layers/recording.h"

// NOLINTBEGIN(*-convert-member-functions-to-static): every layer has the same methods.
namespace residua {
namespace {

void require_one_network(std::string_view function, Value x, Value y) {
  if (&x.network() != &y.network())
    fail_usage("{}: the values belong to different networks.", function);
}

/// Returns the node that combines two values. One that is broadcast becomes the second input.
Node combination(std::string_view function, const Layer& layer, Value x, Value y) {
  require_one_network(function, x, y);
  if (shape_of(x) == shape_of(y) || shape_of(x).one_pixel_each() == shape_of(y))
    return {layer, {x.node(), y.node()}, shape_of(x)};
  if (shape_of(y).one_pixel_each() == shape_of(x))
    return {layer, {y.node(), x.node()}, shape_of(y)};
  fail_usage("{}: the shapes {} and {} differ.", function, describe_image_shape(shape_of(x)),
             describe_image_shape(shape_of(y)),
             Remedy("Pass one through conv() or subsample() first."));
}

}  // namespace

Value add(Value x, Value y) {
  Node node = combination("add", layer::Activation{}, x, y);
  if (shape_of(x) != shape_of(y)) node.layer = layer::BroadcastAdd{};
  return x.network().add_node(node);
}

void layer::BroadcastAdd::forward(const ForwardNode& node) const {
  node.graph.add(
      op::MultiplyAdd{.x = node.inputs[0], .addend = node.inputs[1], .y = node.tensors.value});
}

void layer::BroadcastAdd::backward(BackwardNode& node) const {
  const TensorId dy = node.gradient();
  node.send(0, dy);
  if (node.wants_gradient(1)) node.graph.add(op::ImageSum{.x = dy, .y = node.new_gradient_for(1)});
}

std::string layer::BroadcastAdd::onnx(OnnxNode& node) const {
  return node.add("Add", node.inputs());
}

Value multiply(Value x, Value y) {
  return x.network().add_node(combination("multiply", layer::Multiply{}, x, y));
}

void layer::Multiply::forward(const ForwardNode& node) const {
  node.graph.add(
      op::MultiplyAdd{.x = node.inputs[0], .factor = node.inputs[1], .y = node.tensors.value});
}

void layer::Multiply::backward(BackwardNode& node) const {
  Graph& graph = node.graph;
  const TensorId dy = node.gradient();
  // The second input goes first, so that the larger gradient may overwrite dy.
  for (const int input : {1, 0}) {
    if (!node.wants_gradient(input)) continue;
    const TensorId other = node.value_of(1 - input);
    const TensorId dx = node.new_gradient_for(input);
    if (graph[dx].shape == graph[dy].shape) {
      graph.add(op::MultiplyAdd{.x = dy, .factor = other, .y = dx});
    } else {
      graph.add(op::ImageSum{dy, other, dx});
    }
  }
}

std::string layer::Multiply::onnx(OnnxNode& node) const { return node.add("Mul", node.inputs()); }

Value concatenate(const std::vector<Value>& parts) {
  if (parts.empty()) fail_usage("concatenate: there are no values.", Remedy("Give at least one."));
  const Value first = parts.front();
  Node node{layer::Concatenate{}, {}, shape_of(first).with_channels(0)};
  for (const Value part : parts) {
    require_one_network("concatenate", first, part);
    if (part.height() != first.height() || part.width() != first.width()) {
      fail_usage("concatenate: the shapes {} and {} differ in height or width.",
                 describe_image_shape(shape_of(first)), describe_image_shape(shape_of(part)),
                 Remedy("Give the branches the same stride and padding."));
    }
    node.inputs.push_back(part.node());
    node.shape.c += part.channels();
  }
  return parts.size() == 1 ? first : first.network().add_node(node);
}

void layer::Concatenate::forward(const ForwardNode& node) const {
  node.graph.add(op::Concatenate{node.inputs, node.tensors.value});
}

void layer::Concatenate::backward(BackwardNode& node) const {
  const TensorId dy = node.gradient();
  Index first_channel = 0;
  for (int input = 0; input < std::ssize(node.inputs()); ++input) {
    if (node.wants_gradient(input))
      node.graph.add(op::Slice{dy, node.new_gradient_for(input), first_channel});
    first_channel += node.graph[node.value_of(input)].shape.c;
  }
}

std::string layer::Concatenate::onnx(OnnxNode& node) const {
  return node.add("Concat", node.inputs(), {{"axis", Index{1}}});
}

}  // namespace residua
// NOLINTEND(*-convert-member-functions-to-static)
