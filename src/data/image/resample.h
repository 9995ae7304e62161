#pragma once

#include "data/image/image.h"

namespace residua {

/// A stretch of one axis in pixel edges: a whole axis runs from 0 to its size.
struct Extent {
  double begin = 0;
  double length = 0;
};

struct Region {
  Extent vertical;
  Extent horizontal;
};

/// Scales a region, which must lie in the image, to `height` x `width` with an antialiased
/// bilinear filter: the one that Pillow, and therefore torchvision's published weights, use.
[[nodiscard]] Image resample(const Image& image, const Region& region, Index height, Index width);

}  // namespace residua
