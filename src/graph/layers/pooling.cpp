// Max and average pooling, and the subsampling shortcut of the CIFAR ResNets.
#include "graph/layers/recording.h"

// NOLINTBEGIN(*-convert-member-functions-to-static): every layer has the same methods.
namespace residua {
namespace {

template <class Pool>
Value record_pool(Value x, const char* name, const PoolOptions& options) {
  const Window window =
      checked_window(x, name, {options.kernel, options.kernel}, options.stride, options.padding);
  return record(x, Pool{window}, window.output_shape(shape_of(x), x.channels()));
}

double share_of_a_pixel(const Tensor& x) { return 1 / static_cast<double>(x.shape.area()); }

}  // namespace

Value max_pool(Value x, const PoolOptions& options) {
  constexpr int largest_kernel = 16;  // The argmax is stored as a byte.
  if (options.kernel > largest_kernel) {
    fail_usage("max_pool: kernel {} is past the limit of {}.", options.kernel, largest_kernel,
               Remedy("Pool twice."));
  }
  return record_pool<layer::MaxPool>(x, "max_pool", options);
}

void layer::MaxPool::forward(const ForwardNode& node) const {
  node.graph.add(op::MaxPool{window, node.inputs[0], node.tensors.value,
                             node.save(node.output_shape(), DType::u8)});
}

void layer::MaxPool::backward(BackwardNode& node) const {
  node.graph.add(
      op::MaxPoolGradient{window, node.gradient(), node.tensors().saved, node.new_gradient_for(0)});
}

std::string layer::MaxPool::onnx(OnnxNode& node) const {
  return node.add("MaxPool", node.inputs(), OnnxNode::attributes_of(window));
}

Value average_pool(Value x, const PoolOptions& options) {
  return record_pool<layer::AveragePool>(x, "average_pool", options);
}

void layer::AveragePool::forward(const ForwardNode& node) const {
  node.graph.add(op::AveragePool{window, node.inputs[0], node.tensors.value});
}

void layer::AveragePool::backward(BackwardNode& node) const {
  node.graph.add(op::AveragePoolGradient{window, node.gradient(), node.new_gradient_for(0)});
}

std::string layer::AveragePool::onnx(OnnxNode& node) const {
  return node.add("AveragePool", node.inputs(), OnnxNode::attributes_of(window));
}

Value global_average_pool(Value x) {
  return record(x, layer::GlobalAveragePool{}, vector_shape(x.channels()));
}

void layer::GlobalAveragePool::forward(const ForwardNode& node) const {
  const TensorId x = node.inputs[0];
  node.graph.add(
      op::ImageSum{.x = x, .y = node.tensors.value, .scale = share_of_a_pixel(node.graph[x])});
}

void layer::GlobalAveragePool::backward(BackwardNode& node) const {
  node.graph.add(op::MultiplyAdd{.x = node.gradient(),
                                 .y = node.new_gradient_for(0),
                                 .scale = share_of_a_pixel(node.graph[node.value_of(0)])});
}

std::string layer::GlobalAveragePool::onnx(OnnxNode& node) const {
  return node.add("GlobalAveragePool", node.inputs());
}

Value subsample(Value x, int stride, int channels) {
  const Window window = checked_window(x, "subsample", {}, stride, 0);
  if (channels < x.channels()) {
    fail_usage("subsample: cannot pad {} channels to {}.", x.channels(), channels,
               Remedy("Use conv() to narrow."));
  }
  return record(x, layer::Subsample{stride}, window.output_shape(shape_of(x), channels));
}

void layer::Subsample::forward(const ForwardNode& node) const {
  node.graph.add(op::Subsample{stride, node.inputs[0], node.tensors.value});
}

void layer::Subsample::backward(BackwardNode& node) const {
  node.graph.add(op::SubsampleGradient{stride, node.gradient(), node.new_gradient_for(0)});
}

std::string layer::Subsample::onnx(OnnxNode& node) const {
  const std::string picked =
      node.add("MaxPool", node.inputs(), OnnxNode::attributes_of(square_window(1, stride, 0)));
  const Index added = node.node().shape.c - node.network().nodes()[node.node().inputs[0]].shape.c;
  return node.add("Pad", {picked, node.constant({0, added / 2, 0, 0, 0, added - added / 2, 0, 0})});
}

}  // namespace residua
// NOLINTEND(*-convert-member-functions-to-static)
