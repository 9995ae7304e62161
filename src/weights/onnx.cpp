// The numbers are those of the fields in onnx.proto.
#include "weights/onnx.h"

#include "base/binary.h"
#include "base/error.h"
#include "base/protobuf.h"
#include "base/version.h"
#include "weights/variables.h"

namespace residua {
namespace {

namespace pb = protobuf;
using Names = std::vector<std::string>;

constexpr int onnx_float = 1;
constexpr int onnx_int64 = 7;

// Each of these gives a field of a NodeProto.
std::string attribute(const char* name, int type, const std::string& value) {
  return pb::bytes(5, pb::bytes(1, name) + value + pb::integer(20, type));
}

std::string whole(const char* name, Index value) {
  return attribute(name, 2, pb::integer(3, value));
}

std::string wholes(const char* name, const std::vector<Index>& values) {
  std::string list;
  for (const Index value : values) list += pb::integer(8, value);
  return attribute(name, 7, list);
}

std::string window_attributes(const Window& window) {
  const auto& [down, across] = window;
  return wholes("kernel_shape", {down.kernel, across.kernel}) +
         wholes("strides", {down.stride, across.stride}) +
         wholes("pads", {down.pad_before, across.pad_before, down.pad_after, across.pad_after});
}

/// A ValueInfoProto whose first dimension is free.
std::string batch_of(const char* name, const std::vector<Index>& dimensions) {
  std::string shape = pb::bytes(1, pb::bytes(2, "batch"));
  for (const Index size : dimensions) shape += pb::bytes(1, pb::integer(1, size));
  return pb::bytes(1, name) +
         pb::bytes(2, pb::bytes(1, pb::integer(1, onnx_float) + pb::bytes(2, shape)));
}

class GraphWriter {
 public:
  GraphWriter(const Network& network, const SafetensorsFile& weights)
      : network_(network), weights_(weights) {}

  std::string write(const std::string& name) {
    for (const Node& node : network_.nodes()) {
      values_.push_back(
          std::visit([&](const auto& layer) { return emit(node, layer); }, node.layer));
    }
    add_node("Identity", {values_.back()}, "", "logits");
    const Shape image = network_.image();
    graph_ += pb::bytes(2, name) + pb::bytes(11, batch_of("images", {image.c, image.h, image.w})) +
              pb::bytes(12, batch_of("logits", {network_.classes()}));
    return std::move(graph_);
  }

 private:
  // Each gives the name of the node's output.
  static std::string emit(const Node& /*node*/, const layer::Input& /*input*/) { return "images"; }

  std::string emit(const Node& node, const layer::Conv& conv) {
    Names inputs{input_of(node), variable(conv.weight)};
    // The layer functions put a bias right after its convolution.
    const Node* next = &node == &network_.nodes().back() ? &node : &node + 1;
    if (const auto* bias = std::get_if<layer::Bias>(&next->layer))
      inputs.push_back(variable(bias->bias));
    if (network_.variables()[conv.weight].kind == Variable::Kind::filter) {
      return add_node("Conv", inputs, window_attributes(conv.window) + whole("group", conv.groups));
    }
    inputs[0] = add_node("Flatten", {inputs[0]});
    return add_node("Gemm", inputs, whole("transB", 1));
  }

  std::string emit(const Node& node, const layer::Bias& /*bias*/) { return input_of(node); }

  std::string emit(const Node& node, const layer::Activation& activation) {
    if (activation.relu) return add_node("Relu", {input_of(node)});
    if (!activation.norm) return add_node("Add", {input_of(node), input_of(node, 1)});
    const layer::Norm& norm = *activation.norm;
    return add_node("BatchNormalization",
                    {input_of(node), variable(norm.gamma), variable(norm.beta),
                     variable(norm.running_mean), variable(norm.running_variance)},
                    attribute("epsilon", 1, pb::real(2, static_cast<float>(norm.options.epsilon))));
  }

  std::string emit(const Node& node, const layer::MaxPool& pool) {
    return add_node("MaxPool", {input_of(node)}, window_attributes(pool.window));
  }

  std::string emit(const Node& node, const layer::GlobalAveragePool& /*pool*/) {
    return add_node("GlobalAveragePool", {input_of(node)});
  }

  std::string emit(const Node& node, const layer::Subsample& subsample) {
    const std::string picked = add_node("MaxPool", {input_of(node)},
                                        window_attributes(square_window(1, subsample.stride, 0)));
    const Index added = node.shape.c - network_.nodes()[node.inputs[0]].shape.c;
    const std::vector<Index> pads{0, added / 2, 0, 0, 0, added - added / 2, 0, 0};
    return add_node("Pad", {picked, add_constant(picked + "_pads", {std::ssize(pads)}, onnx_int64,
                                                 bytes_in(pads))});
  }

  std::string emit(const Node& node, const layer::Dropout& /*dropout*/) { return input_of(node); }

  [[nodiscard]] std::string input_of(const Node& node, int position = 0) const {
    return values_[node.inputs[position]];
  }

  std::string variable(int position) {
    const Variable& wanted = network_.variables()[position];
    const std::vector<Index> dimensions = pytorch_dimensions(wanted);
    return add_constant(wanted.name, dimensions, onnx_float,
                        bytes_in(checked_values(weights_, wanted.name, dimensions)));
  }

  std::string add_constant(const std::string& name, const std::vector<Index>& dimensions, int type,
                           std::string_view data) {
    std::string tensor;
    for (const Index size : dimensions) tensor += pb::integer(1, size);
    graph_ += pb::bytes(5, tensor + pb::integer(2, type) + pb::bytes(8, name) + pb::bytes(9, data));
    return name;
  }

  std::string add_node(const char* type, const Names& inputs, const std::string& attributes = "",
                       std::string output = "") {
    if (output.empty()) output = fmt::format("{}_{}", type, values_.size());
    std::string node;
    for (const std::string& input : inputs) node += pb::bytes(1, input);
    graph_ += pb::bytes(
        1, node + pb::bytes(2, output) + pb::bytes(3, output) + pb::bytes(4, type) + attributes);
    return output;
  }

  const Network& network_;
  const SafetensorsFile& weights_;
  Names values_;
  std::string graph_;
};

}  // namespace

std::string onnx_model(const Network& network, const SafetensorsFile& weights,
                       const ModelCard& card) {
  constexpr int ir_version = 7;
  constexpr int opset = 13;
  std::string model = pb::integer(1, ir_version) + pb::bytes(2, "residua") +
                      pb::bytes(3, program_version()) +
                      pb::bytes(7, GraphWriter(network, weights).write(card.model)) +
                      pb::bytes(8, pb::bytes(1, "") + pb::integer(2, opset));
  for (const auto& [key, value] : card_as_metadata(card)) {
    if (key.starts_with("residua."))
      model += pb::bytes(14, pb::bytes(1, key) + pb::bytes(2, value));
  }
  if (std::ssize(model) >= Index{1} << 31) {
    fail_usage(in_file(weights.origin()), "is past the 2 GiB that an ONNX file may hold.",
               Remedy("Use the safetensors file instead."));
  }
  return model;
}

}  // namespace residua
