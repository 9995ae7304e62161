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

// These are the field numbers of onnx.proto, by message, and the values of two of its enums.
struct ModelProto {
  static constexpr int ir_version = 1, producer_name = 2, producer_version = 3, graph = 7,
                       opset_import = 8, metadata_props = 14;
};
struct OperatorSetIdProto {
  static constexpr int domain = 1, version = 2;
};
struct StringStringEntryProto {
  static constexpr int key = 1, value = 2;
};
struct GraphProto {
  static constexpr int node = 1, name = 2, initializer = 5, input = 11, output = 12;
};
struct NodeProto {
  static constexpr int input = 1, output = 2, name = 3, op_type = 4, attribute = 5;
};
struct AttributeProto {
  static constexpr int name = 1, f = 2, i = 3, ints = 8, type = 20;
};
struct TensorProto {
  static constexpr int dims = 1, data_type = 2, name = 8, raw_data = 9;
};
struct ValueInfoProto {
  static constexpr int name = 1, type = 2;
};
struct TypeProto {
  static constexpr int tensor_type = 1;
  static constexpr int elem_type = 1, shape = 2;  // These belong to TypeProto.Tensor.
};
struct TensorShapeProto {
  static constexpr int dim = 1;
  static constexpr int dim_value = 1, dim_param = 2;  // These belong to TensorShapeProto.Dimension.
};
enum AttributeType { attribute_float = 1, attribute_int = 2, attribute_ints = 7 };
enum TensorDataType { tensor_float = 1, tensor_int64 = 7 };

/// Encodes a NodeProto's attribute field, given the AttributeProto field that holds its value.
std::string attribute(const char* name, AttributeType type, const std::string& value) {
  return pb::bytes(NodeProto::attribute, pb::bytes(AttributeProto::name, name) + value +
                                             pb::integer(AttributeProto::type, type));
}

std::string int_attribute(const char* name, Index value) {
  return attribute(name, attribute_int, pb::integer(AttributeProto::i, value));
}

std::string ints_attribute(const char* name, const std::vector<Index>& values) {
  std::string list;
  for (const Index value : values) list += pb::integer(AttributeProto::ints, value);
  return attribute(name, attribute_ints, list);
}

std::string window_attributes(const Window& window) {
  const auto& [down, across] = window;
  return ints_attribute("kernel_shape", {down.kernel, across.kernel}) +
         ints_attribute("strides", {down.stride, across.stride}) +
         ints_attribute("pads",
                        {down.pad_before, across.pad_before, down.pad_after, across.pad_after});
}

/// Encodes the ValueInfoProto of a float tensor with a free batch dimension before `dimensions`.
std::string batch_of(const char* name, const std::vector<Index>& dimensions) {
  using Axes = TensorShapeProto;
  std::string shape = pb::bytes(Axes::dim, pb::bytes(Axes::dim_param, "batch"));
  for (const Index value : dimensions)
    shape += pb::bytes(Axes::dim, pb::integer(Axes::dim_value, value));
  const std::string tensor =
      pb::integer(TypeProto::elem_type, tensor_float) + pb::bytes(TypeProto::shape, shape);
  return pb::bytes(ValueInfoProto::name, name) +
         pb::bytes(ValueInfoProto::type, pb::bytes(TypeProto::tensor_type, tensor));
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
    graph_ += pb::bytes(GraphProto::name, name) +
              pb::bytes(GraphProto::input, batch_of("images", {image.c, image.h, image.w})) +
              pb::bytes(GraphProto::output, batch_of("logits", {network_.classes()}));
    return std::move(graph_);
  }

 private:
  // Each emit() adds the ONNX nodes for one layer, and returns the name of their output.
  static std::string emit(const Node& /*node*/, const layer::Input& /*input*/) { return "images"; }

  std::string emit(const Node& node, const layer::Conv& conv) {
    Names inputs{input_of(node), variable(conv.weight)};
    // The layer functions put a bias right after its convolution.
    const Node* next = &node == &network_.nodes().back() ? &node : &node + 1;
    if (const auto* bias = std::get_if<layer::Bias>(&next->layer))
      inputs.push_back(variable(bias->bias));
    if (network_.variables()[conv.weight].kind == Variable::Kind::filter) {
      return add_node("Conv", inputs,
                      window_attributes(conv.window) + int_attribute("group", conv.groups));
    }
    inputs[0] = add_node("Flatten", {inputs[0]});
    return add_node("Gemm", inputs, int_attribute("transB", 1));
  }

  std::string emit(const Node& node, const layer::Bias& /*bias*/) { return input_of(node); }

  std::string emit(const Node& node, const layer::Activation& activation) {
    if (activation.relu) return add_node("Relu", {input_of(node)});
    if (!activation.norm) return add_node("Add", {input_of(node), input_of(node, 1)});
    const layer::Norm& norm = *activation.norm;
    return add_node(
        "BatchNormalization",
        {input_of(node), variable(norm.gamma), variable(norm.beta), variable(norm.running_mean),
         variable(norm.running_variance)},
        attribute("epsilon", attribute_float,
                  pb::real(AttributeProto::f, static_cast<float>(norm.options.epsilon))));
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
    return add_node("Pad", {picked, add_constant(picked + "_pads", {std::ssize(pads)}, tensor_int64,
                                                 bytes_in(pads))});
  }

  std::string emit(const Node& node, const layer::Dropout& /*dropout*/) { return input_of(node); }

  [[nodiscard]] std::string input_of(const Node& node, int position = 0) const {
    return values_[node.inputs[position]];
  }

  std::string variable(int position) {
    const Variable& wanted = network_.variables()[position];
    const std::vector<Index> dimensions = pytorch_dimensions(wanted);
    return add_constant(wanted.name, dimensions, tensor_float,
                        bytes_in(checked_values(weights_, wanted.name, dimensions)));
  }

  std::string add_constant(const std::string& name, const std::vector<Index>& dimensions,
                           TensorDataType type, std::string_view data) {
    std::string tensor;
    for (const Index size : dimensions) tensor += pb::integer(TensorProto::dims, size);
    graph_ +=
        pb::bytes(GraphProto::initializer, tensor + pb::integer(TensorProto::data_type, type) +
                                               pb::bytes(TensorProto::name, name) +
                                               pb::bytes(TensorProto::raw_data, data));
    return name;
  }

  std::string add_node(const char* type, const Names& inputs, const std::string& attributes = "",
                       std::string output = "") {
    if (output.empty()) output = fmt::format("{}_{}", type, values_.size());
    std::string node;
    for (const std::string& input : inputs) node += pb::bytes(NodeProto::input, input);
    graph_ += pb::bytes(GraphProto::node, node + pb::bytes(NodeProto::output, output) +
                                              pb::bytes(NodeProto::name, output) +
                                              pb::bytes(NodeProto::op_type, type) + attributes);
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
  std::string model =
      pb::integer(ModelProto::ir_version, ir_version) +
      pb::bytes(ModelProto::producer_name, "residua") +
      pb::bytes(ModelProto::producer_version, program_version()) +
      pb::bytes(ModelProto::graph, GraphWriter(network, weights).write(card.model)) +
      pb::bytes(ModelProto::opset_import, pb::bytes(OperatorSetIdProto::domain, "") +
                                              pb::integer(OperatorSetIdProto::version, opset));
  for (const auto& [key, value] : card_as_metadata(card)) {
    if (!key.starts_with("residua.")) continue;
    model +=
        pb::bytes(ModelProto::metadata_props, pb::bytes(StringStringEntryProto::key, key) +
                                                  pb::bytes(StringStringEntryProto::value, value));
  }
  if (std::ssize(model) >= Index{1} << 31) {
    fail_usage(in_file(weights.origin()), "is past the 2 GiB that an ONNX file may hold.",
               Remedy("Use the safetensors file instead."));
  }
  return model;
}

}  // namespace residua
