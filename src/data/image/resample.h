#pragma once

#include <vector>

#include "data/image/image.h"
#include "graph/crop.h"

namespace residua {

/// Scales a crop, which must lie in the image, to fill a canvas of the same channels. It follows
/// Pillow, and therefore torchvision's and timm's published weights, to within a level.
void resample(const Image& image, const Crop& crop, const Canvas& canvas);

[[nodiscard]] Image resample(const Image& image, const Crop& crop, Index height, Index width);

/// For each output position of one axis, the inputs that it averages and their weights.
struct AxisFilter {
  /// All inputs that are used.
  Range reach;
  /// Each output has this many weights, the unused ones zero.
  Index stride = 1;
  std::vector<Range> inputs = {};
  std::vector<float> weights = {};
};

/// Across and then down, rounding to bytes between the two as Pillow does. `reversed` says that the
/// inputs of `down` fall as its outputs rise.
void apply_filters(const Image& image, const AxisFilter& down, const AxisFilter& across,
                   bool reversed, const Canvas& canvas);

}  // namespace residua
