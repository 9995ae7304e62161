#pragma once

#include "data/image/image.h"
#include "graph/crop.h"

namespace residua {

/// Scales a crop, which must lie in the image, to fill a canvas of the same channels. It follows
/// Pillow, and therefore torchvision's and timm's published weights, to within a level.
void resample(const Image& image, const Crop& crop, const Canvas& canvas);

[[nodiscard]] Image resample(const Image& image, const Crop& crop, Index height, Index width);

}  // namespace residua
