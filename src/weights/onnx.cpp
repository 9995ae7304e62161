#include "weights/onnx.h"

#include "base/binary.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "base/protobuf.h"
#include "base/version.h"
#include "graph/layers/onnx_node.h"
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

/// Encodes a NodeProto's attribute field.
std::string attribute(const std::string& name, const OnnxNode::Attributes::mapped_type& value) {
  const auto type = [](AttributeType which) { return pb::integer(AttributeProto::type, which); };
  const auto integers = [&](const OnnxNode::Integers& values) {
    std::string list;
    for (const Index each : values) list += pb::integer(AttributeProto::ints, each);
    return list + type(attribute_ints);
  };
  const std::string typed = std::visit(
      Overloaded{
          [&](Index one) { return pb::integer(AttributeProto::i, one) + type(attribute_int); },
          [&](float one) { return pb::real(AttributeProto::f, one) + type(attribute_float); },
          integers},
      value);
  return pb::bytes(NodeProto::attribute, pb::bytes(AttributeProto::name, name) + typed);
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

/// Encodes a GraphProto, by letting each layer write itself in turn.
class GraphWriter final : public OnnxNode {
 public:
  GraphWriter(const Network& network, const SafetensorsFile& weights)
      : network_(network), weights_(weights) {}

  std::string write(const std::string& name, const Objective& objective) {
    const std::vector<bool> needed = leads_to_logits(network_.nodes());
    for (const Node& each : network_.nodes()) {
      const auto emit = [&](const auto& layer) { return layer.onnx(*this); };
      values_.push_back(needed[values_.size()] ? std::visit(emit, each.layer) : "");
    }
    const bool regresses = objective.task == Task::regression;
    const char* output = regresses ? "values" : "logits";
    add_node("Flatten", {values_.back()}, {}, regresses ? "standardised" : output);
    if (regresses) add_own_units("standardised", objective.scales, output);
    const Shape image = network_.image();
    graph_ += pb::bytes(GraphProto::name, name) +
              pb::bytes(GraphProto::input, batch_of("images", {image.c, image.h, image.w})) +
              pb::bytes(GraphProto::output, batch_of(output, {network_.classes()}));
    return std::move(graph_);
  }

  [[nodiscard]] const Network& network() const override { return network_; }
  [[nodiscard]] const Node& node() const override { return network_.nodes()[values_.size()]; }

  [[nodiscard]] Names inputs() const override {
    Names names;
    for (const int input : node().inputs) names.push_back(values_[input]);
    return names;
  }

  std::string add(const char* type, const Names& inputs, const Attributes& attributes) override {
    return add_node(type, inputs, attributes, new_name(type));
  }

  std::string variable(int position, Integers dimensions) override {
    const Variable& wanted = network_.variables()[position];
    const Integers stored = pytorch_dimensions(wanted);
    return add_constant(wanted.name, dimensions.empty() ? stored : dimensions, tensor_float,
                        bytes_in(checked_values(weights_, wanted.name, stored)));
  }

  std::string constant(float value) override {
    return add_constant(new_name("constant"), {}, tensor_float, bytes_of(value));
  }

  std::string constant(const Integers& values) override {
    return add_constant(new_name("constant"), {std::ssize(values)}, tensor_int64, bytes_in(values));
  }

 private:
  std::string new_name(const char* kind) { return fmt::format("{}_{}", kind, ++names_made_); }

  void add_own_units(const std::string& input, const std::vector<TargetScale>& scales,
                     const std::string& output) {
    const auto column = [&](const char* name, double TargetScale::* member) {
      std::vector<float> values;
      values.reserve(scales.size());
      for (const TargetScale& scale : scales) values.push_back(static_cast<float>(scale.*member));
      return add_constant(name, {std::ssize(values)}, tensor_float, bytes_in(values));
    };
    const std::string scaled =
        add("Mul", {input, column("target_std", &TargetScale::deviation)}, {});
    add_node("Add", {scaled, column("target_mean", &TargetScale::mean)}, {}, output);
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

  std::string add_node(const char* type, const Names& inputs, const Attributes& attributes,
                       const std::string& output) {
    std::string fields;
    for (const std::string& input : inputs) fields += pb::bytes(NodeProto::input, input);
    fields += pb::bytes(NodeProto::output, output) + pb::bytes(NodeProto::name, output) +
              pb::bytes(NodeProto::op_type, type);
    for (const auto& [name, value] : attributes) fields += attribute(name, value);
    graph_ += pb::bytes(GraphProto::node, fields);
    return output;
  }

  const Network& network_;
  const SafetensorsFile& weights_;
  /// These are the outputs of the layers that have been written.
  Names values_;
  Index names_made_ = 0;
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
      pb::bytes(ModelProto::graph,
                GraphWriter(network, weights).write(card.model, card.objective)) +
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
