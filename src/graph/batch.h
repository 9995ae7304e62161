#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "graph/tensor.h"

namespace residua {

/// A network sees (pixel / 255 - mean) / deviation. Grey images use the first entries.
struct PixelStatistics {
  std::array<double, 3> mean{0.485, 0.456, 0.406};  // ImageNet's.
  std::array<double, 3> deviation{0.229, 0.224, 0.225};
};

/// The images of one step. It always has the program's batch size.
struct Batch {
  explicit Batch(Shape batch_shape)
      : shape(batch_shape), pixels(shape.elements()), labels(shape.n), weights(shape.n, 1.0F) {}

  Shape shape;
  std::vector<std::uint8_t> pixels;
  std::vector<std::int32_t> labels;
  /// Each image's relative share of the loss; zero for a slot that only fills the batch.
  std::vector<float> weights;
};

}  // namespace residua
