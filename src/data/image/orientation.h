#pragma once

#include <string_view>

#include "data/image/image.h"
#include "graph/crop.h"

namespace residua {

/// The steps that make stored pixels upright: first the flips, then the transposition.
struct Orientation {
  bool flip_vertical = false;
  bool flip_horizontal = false;
  bool transpose = false;

  [[nodiscard]] bool upright() const { return !flip_vertical && !flip_horizontal && !transpose; }
};

/// Interprets the value of the orientation tag of EXIF and TIFF. A value outside 1 to 8 means
/// upright.
[[nodiscard]] Orientation orientation_numbered(Index number);
/// Reads an EXIF block, with or without its "Exif" prefix. A damaged block means upright.
[[nodiscard]] Orientation orientation_in(std::string_view exif);

[[nodiscard]] Image oriented(Image image, Orientation orientation);

/// Converts a crop of the upright image to a crop of the `height` x `width` stored pixels. The
/// resampled crop must still be transposed if the orientation says so.
[[nodiscard]] Crop as_stored(Crop crop, Orientation orientation, Index height, Index width);

}  // namespace residua
