#pragma once

#include "data/image/decode.h"
#include "graph/batch.h"

namespace residua {

/// How an image becomes a network's input. It is saved with the weights.
struct Preprocessing {
  Index height = 224;
  Index width = 224;
  Index channels = 3;
  /// Evaluation keeps the central part, this share of the shorter side.
  double crop_ratio = 0.875;
  PixelStatistics statistics;
  Interpolation interpolation = Interpolation::bilinear;
  DecodeOptions decoding = {};
  /// If set, an odd margin around that part is halved by rounding down, as Transformers does.
  /// torchvision rounds to even.
  bool crop_rounds_down = false;

  [[nodiscard]] Shape batch_shape(Index size) const { return {size, height, width, channels}; }
};

}  // namespace residua
