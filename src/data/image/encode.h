#pragma once

#include <string>

#include "data/image/image.h"

namespace residua {

// Both take eight-bit pixels.
[[nodiscard]] std::string encode_png(const Image& image);
/// `quality` runs from 1 to 100. No side may be longer than `max_jpeg_side`.
[[nodiscard]] std::string encode_jpeg(const Image& image, int quality);

inline constexpr Index max_jpeg_side = 65500;

}  // namespace residua
