#include "data/image/image.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace residua {

Image blank_image(Index height, Index width, Index channels) {
  if (height < 1 || width < 1 || height > max_image_pixels / width) {
    fail_data("a {}x{} image is empty or past the limit of {} pixels", height, width,
              format_count(max_image_pixels));
  }
  return {height, width, channels, Bytes(height * width * channels)};
}

Image with_channels(Image image, Index channels) {
  if (image.channels == channels) return image;
  Image converted = blank_image(image.height, image.width, channels);
  for (Index pixel = 0; pixel < image.height * image.width; ++pixel) {
    const std::uint8_t* from = &image.pixels[pixel * image.channels];
    const int grey = image.channels == 1
                         ? from[0]
                         : (from[0] * 19595 + from[1] * 38470 + from[2] * 7471 + 0x8000) >> 16;
    std::fill_n(&converted.pixels[pixel * channels], channels, static_cast<std::uint8_t>(grey));
  }
  return converted;
}

}  // namespace residua
