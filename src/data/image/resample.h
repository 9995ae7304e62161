#pragma once

#include <vector>

#include "data/image/image.h"
#include "graph/crop.h"

namespace residua {

/// Scales a crop, which must lie in the image, to fill a canvas with the same channels and type.
/// Eight-bit pixels are within one level of Pillow's, on which torchvision's and timm's published
/// weights were trained.
void resample(const Image& image, const Crop& crop, const Canvas& canvas);

[[nodiscard]] Image resample(const Image& image, const Crop& crop, Index height, Index width);
/// Scales the whole image, bilinearly.
[[nodiscard]] inline Image resized(const Image& image, Index height, Index width) {
  return resample(image,
                  {{0, static_cast<double>(image.height)}, {0, static_cast<double>(image.width)}},
                  height, width);
}

/// Tells whether a GPU's kernel gives exactly the pixels of resample(), for a result of that size.
[[nodiscard]] bool device_resamples_alike(const Crop& crop, Index height, Index width);

/// For each output position of one axis, the inputs that it averages and their weights.
struct AxisFilter {
  /// This range covers the inputs of all outputs.
  Range reach;
  /// Each output has this many weights, the unused ones zero.
  Index stride = 1;
  std::vector<Range> inputs = {};
  std::vector<float> weights = {};
};

/// This is resample()'s vectorised kernel for bytes. It filters across and then down, rounding to
/// bytes between the passes as Pillow does. `reversed` says that the inputs of `down` fall as its
/// outputs rise.
void apply_filters(const Image& image, const AxisFilter& down, const AxisFilter& across,
                   bool reversed, const Canvas& canvas);
/// Tells whether apply_filters() uses fused multiply-adds on this processor.
[[nodiscard]] bool filters_with_fused_products();

}  // namespace residua
