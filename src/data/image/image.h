#pragma once

#include <string>

#include "base/files.h"
#include "base/index.h"

namespace residua {

/// Eight-bit pixels, row by row, grey or RGB.
struct Image {
  Index height = 0;
  Index width = 0;
  Index channels = 0;
  Bytes pixels;
};

inline constexpr Index max_image_pixels = Index{1} << 27;

/// A black image. Throws a data error past `max_image_pixels`, before any memory is taken.
[[nodiscard]] Image blank_image(Index height, Index width, Index channels);

/// Grey to RGB by repeating, RGB to grey by the ITU-R 601 weights.
[[nodiscard]] Image with_channels(Image image, Index channels);

}  // namespace residua
