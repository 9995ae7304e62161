#pragma once

#include <string_view>

#include "data/image/image.h"
#include "graph/crop.h"

namespace residua {

/// What makes stored pixels upright: first the flips, then the exchange of the axes.
struct Orientation {
  bool flip_vertical = false;
  bool flip_horizontal = false;
  bool transpose = false;

  [[nodiscard]] bool upright() const { return !flip_vertical && !flip_horizontal && !transpose; }
};

/// From the tag's value in EXIF and TIFF. One outside 1 to 8 means upright.
[[nodiscard]] Orientation orientation_numbered(Index number);
/// From an EXIF block, with or without its "Exif" prefix. A damaged one means upright.
[[nodiscard]] Orientation orientation_in(std::string_view exif);

[[nodiscard]] Image oriented(Image image, Orientation orientation);

/// A crop of the upright image as one of the `height` x `width` stored pixels. Its result lacks
/// only the exchange of the axes.
[[nodiscard]] Crop as_stored(Crop crop, Orientation orientation, Index height, Index width);

}  // namespace residua
