#include "data/image/image.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace residua {

void check_image_size(Index height, Index width) {
  if (height < 1 || width < 1 || height > max_image_pixels / width) {
    fail_data("a {}x{} image is empty or past the limit of {} pixels", height, width,
              format_count(max_image_pixels));
  }
}

Image blank_image(Index height, Index width, Index channels) {
  check_image_size(height, width);
  return {height, width, channels, Bytes(height * width * channels)};
}

Image copy_of(const Canvas& canvas) {
  return {canvas.height, canvas.width, canvas.channels,
          Bytes(canvas.values().begin(), canvas.values().end())};
}

Image with_channels(Image image, Index channels) {
  if (image.channels == channels) return image;
  Image converted = blank_image(image.height, image.width, channels);
  for (Index pixel = 0; pixel < image.height * image.width; ++pixel) {
    const std::uint8_t* from = &image.pixels[pixel * image.channels];
    const int grey = image.channels == 1 ? from[0] : grey_of(from);
    std::fill_n(&converted.pixels[pixel * channels], channels, static_cast<std::uint8_t>(grey));
  }
  return converted;
}

}  // namespace residua
