#include "data/image/orientation.h"

#include <algorithm>
#include <array>

namespace residua {

Orientation orientation_numbered(Index number) {
  constexpr std::array<Orientation, 8> meanings{{{false, false, false},
                                                 {false, true, false},
                                                 {true, true, false},
                                                 {true, false, false},
                                                 {false, false, true},
                                                 {true, false, true},
                                                 {true, true, true},
                                                 {false, true, true}}};
  return number >= 1 && number <= 8 ? meanings[number - 1] : Orientation{};
}

Orientation orientation_in(std::string_view exif) {
  using namespace std::string_view_literals;
  if (exif.starts_with("Exif\0\0"sv)) exif.remove_prefix(6);
  const bool big_endian = exif.starts_with("MM\0*"sv);
  if (!big_endian && !exif.starts_with("II*\0"sv)) return {};
  const auto number = [&](Index offset, Index bytes) {
    Index value = 0;
    for (Index i = 0; i < bytes && offset + bytes <= std::ssize(exif); ++i) {
      value = 256 * value + as_byte_view(exif)[offset + (big_endian ? i : bytes - 1 - i)];
    }
    return value;
  };
  constexpr Index orientation_tag = 0x0112;
  constexpr Index long_type = 4;
  const Index directory = number(4, 4);
  for (Index entry = 0; entry < number(directory, 2); ++entry) {
    const Index at = directory + 2 + 12 * entry;
    if (number(at, 2) != orientation_tag) continue;
    return orientation_numbered(number(at + 8, number(at + 2, 2) == long_type ? 4 : 2));
  }
  return {};
}

Image oriented(Image image, Orientation orientation) {
  if (orientation.upright()) return image;
  Image result = blank_image(image.height, image.width, image.channels, image.type);
  result.losses = std::move(image.losses);
  if (orientation.transpose) std::swap(result.height, result.width);
  const Canvas canvas = result.canvas();
  const Index pixel_bytes = image.pixel_bytes();
  for (Index y = 0; y < image.height; ++y) {
    const Index row = orientation.flip_vertical ? image.height - 1 - y : y;
    for (Index x = 0; x < image.width; ++x) {
      std::copy_n(image.at(row, orientation.flip_horizontal ? image.width - 1 - x : x), pixel_bytes,
                  orientation.transpose ? canvas.at(x, y) : canvas.at(y, x));
    }
  }
  return result;
}

Crop as_stored(Crop crop, Orientation orientation, Index height, Index width) {
  const auto flip = [](Extent& extent, Index size) {
    extent.begin = static_cast<double>(size) - extent.begin - extent.length;
    extent.reversed = !extent.reversed;
  };
  if (orientation.transpose) std::swap(crop.vertical, crop.horizontal);
  if (orientation.flip_vertical) flip(crop.vertical, height);
  if (orientation.flip_horizontal) flip(crop.horizontal, width);
  return crop;
}

}  // namespace residua
