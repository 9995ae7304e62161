// Dropout (Srivastava et al. 2014) and stochastic depth (Huang et al. 2016).
#include "graph/buffers.h"
#include "graph/layers/recording.h"

namespace residua {
namespace {

Value record_dropout(Value x, std::string_view function, double rate, bool whole_images) {
  const bool in_range = rate >= 0 && rate < 1;
  if (!in_range) fail_usage("{}: rate {}. It must be from 0 to below 1.", function, rate);
  if (rate == 0) return x;
  const auto number = static_cast<int>(x.network().nodes().size());
  return record(x, layer::Dropout{rate, number, whole_images}, shape_of(x));
}

void append_masking(Graph& graph, const layer::Dropout& layer, TensorId x, TensorId y) {
  const Shape keys{graph[x].shape.n, 1, 1, sizeof(formula::ImageKey)};
  graph.add(
      op::Dropout{x,
                  graph.persistent(buffer::dropout_keys, keys, DType::u8),
                  y,
                  {static_cast<unsigned>(layer.number), static_cast<unsigned>(layer.rate * 0x1p32),
                   layer.whole_images ? 1U : 0U, static_cast<float>(1 / (1 - layer.rate))}});
}

}  // namespace

Value dropout(Value x, double rate) { return record_dropout(x, "dropout", rate, false); }

Value stochastic_depth(Value x, double rate) {
  return record_dropout(x, "stochastic_depth", rate, true);
}

void layer::Dropout::forward(const ForwardNode& node) const {
  if (node.pass == Pass::training) {
    append_masking(node.graph, *this, node.inputs[0], node.tensors.value);
  } else if (node.graph[node.tensors.value].persistent()) {
    node.graph.add(op::Activate{.x = node.inputs[0], .y = node.tensors.value});
  } else {
    node.tensors.value = node.inputs[0];
  }
}

void layer::Dropout::backward(BackwardNode& node) const {
  const TensorId dy = node.gradient();
  append_masking(node.graph, *this, dy, node.new_gradient_for(0));
}

// NOLINTNEXTLINE(*-convert-member-functions-to-static): every layer has the same methods.
std::string layer::Dropout::onnx(OnnxNode& node) const { return node.inputs()[0]; }

}  // namespace residua
