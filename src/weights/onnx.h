#pragma once

#include <string>

#include "graph/network.h"
#include "weights/model_card.h"

namespace residua {

/// Encodes an ONNX model of opset 13 that maps normalised "images" (batch, channels, height,
/// width), at any batch size, to "logits". The card becomes its metadata. The weights must fit the
/// network.
[[nodiscard]] std::string onnx_model(const Network& network, const SafetensorsFile& weights,
                                     const ModelCard& card);

}  // namespace residua
