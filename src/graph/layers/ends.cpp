// The layers at a network's ends: the image, and the auxiliary heads.
#include <cmath>

#include "graph/buffers.h"
#include "graph/layers/recording.h"

// NOLINTBEGIN(*-convert-member-functions-to-static): every layer has the same methods.
namespace residua {

void layer::Input::forward(const ForwardNode& node) const {
  const PixelStatistics& statistics = node.options.statistics;
  op::NormalizePixels normalize{
      .pixels = node.graph.persistent(buffer::pixels, node.output_shape(), node.options.pixel_type),
      .y = node.tensors.value};
  for (Index c = 0; c < node.output_shape().c; ++c) {
    const double deviation = statistics.deviation.at(c);
    normalize.scale.push_back(static_cast<float>(1 / (255 * deviation)));
    normalize.shift.push_back(static_cast<float>(-statistics.mean.at(c) / deviation));
  }
  node.graph.add(normalize);
}

void layer::Input::backward(BackwardNode& /*node*/) const {}

std::string layer::Input::onnx(OnnxNode& /*node*/) const { return "images"; }

void auxiliary_head(Value logits, double weight) {
  if (!std::isfinite(weight) || weight < 0)
    fail_usage("auxiliary_head: weight {}. It must be 0 or more.", weight);
  record(logits, layer::AuxiliaryHead{weight, std::ssize(logits.network().head_weights())},
         shape_of(logits));
}

// A frozen head gets no backward pass, and so adds nothing to the loss. The host still writes its
// sample weights and reads its losses, so both buffers need room for them.
void layer::AuxiliaryHead::forward(const ForwardNode& node) const {
  const Index images = node.output_shape().n;
  for (const std::string_view name : {buffer::sample_weights, buffer::losses})
    node.graph.flat(name, images, number * images);
}

void layer::AuxiliaryHead::backward(BackwardNode& node) const {
  node.send(0, node.append_loss(node.value_of(0), number));
}

std::string layer::AuxiliaryHead::onnx(OnnxNode& node) const { return node.inputs()[0]; }

}  // namespace residua
// NOLINTEND(*-convert-member-functions-to-static)
