#pragma once

#include <string>

#include "graph/network.h"
#include "weights/model_card.h"

namespace residua {

/// An ONNX model of opset 13 that takes normalised "images" (batch, channels, height, width) of any
/// batch size to "logits". Its metadata is the card's. The weights must fit the network.
[[nodiscard]] std::string onnx_model(const Network& network, const SafetensorsFile& weights,
                                     const ModelCard& card);

}  // namespace residua
