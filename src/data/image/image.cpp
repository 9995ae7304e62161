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

Image blank_image(Index height, Index width, Index channels, DType type) {
  check_image_size(height, width);
  constexpr Index max_bytes = Index{1} << 31;
  const Index bytes = height * width * channels * size_of(type);
  if (bytes > max_bytes) {
    fail_data("a {}x{} image of {} channels is past the limit of {}, once decoded.", height, width,
              channels, format_bytes(max_bytes), Remedy("Cut it into tiles."));
  }
  return {height, width, channels, Bytes(bytes), type};
}

Image copy_of(const Canvas& canvas) {
  return {canvas.height, canvas.width, canvas.channels,
          Bytes(canvas.bytes().begin(), canvas.bytes().end()), canvas.type};
}

Image with_channels(Image image, Index channels) {
  if (image.channels == channels) return image;
  if (!is_grey_or_rgb(image.channels) || !is_grey_or_rgb(channels)) {
    fail_data("has {} channels, but the network takes {}.", image.channels, channels,
              Remedy("Choose as many with --bands."));
  }
  Image converted = blank_image(image.height, image.width, channels, image.type);
  visit_samples(converted.canvas(), [&]<class Sample>(std::span<Sample> to) {
    const Sample* from = image.samples<Sample>().data();
    for (Index pixel = 0; pixel < image.height * image.width; ++pixel, from += image.channels) {
      const auto grey = static_cast<Sample>(image.channels == 1 ? from[0] : grey_of(from));
      std::fill_n(&to[pixel * channels], channels, grey);
    }
  });
  return converted;
}

}  // namespace residua
