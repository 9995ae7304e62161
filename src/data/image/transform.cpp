#include "data/image/transform.h"

#include <algorithm>
#include <cmath>

#include "data/image/resample.h"

namespace residua {
namespace {

/// The part of an axis that is left after scaling it to `scaled` and keeping the middle `kept`.
Extent central_extent(double size, double scaled, double kept) {
  scaled = std::max(std::floor(scaled + 1e-9), kept);
  return {std::nearbyint((scaled - kept) / 2) * size / scaled, kept * size / scaled};
}

// Rounds as torchvision's Resize followed by CenterCrop does, but scales only what is kept.
Image central_crop(Image image, const Preprocessing& target) {
  if (image.height == target.height && image.width == target.width && target.crop_ratio == 1) {
    return image;
  }
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  const auto kept_height = static_cast<double>(target.height);
  const auto kept_width = static_cast<double>(target.width);
  const double scale = std::max(std::floor(kept_height / target.crop_ratio) / height,
                                std::floor(kept_width / target.crop_ratio) / width);
  return resample(image,
                  {central_extent(height, height * scale, kept_height),
                   central_extent(width, width * scale, kept_width)},
                  target.height, target.width);
}

/// Szegedy et al. 2015. After ten draws that do not fit, it takes the central crop.
Image random_resized_crop(Image image, const Preprocessing& target, Random& random) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = random.uniform(0.08, 1) * static_cast<double>(image.height * image.width);
    const double aspect = std::pow(4.0 / 3, random.uniform(-1, 1));
    const Index height = std::llround(std::sqrt(area / aspect));
    const Index width = std::llround(std::sqrt(area * aspect));
    if (height < 1 || width < 1 || height > image.height || width > image.width) continue;
    const auto place = [&](Index length, Index size) {
      return Extent{static_cast<double>(random.below(size - length + 1)),
                    static_cast<double>(length)};
    };
    return resample(image, {place(height, image.height), place(width, image.width)}, target.height,
                    target.width);
  }
  return central_crop(std::move(image), target);
}

Image random_shift(const Image& image, Random& random) {
  const auto draw = [&](Index size) { return random.below(2 * (size / 8) + 1) - size / 8; };
  const Index down = draw(image.height);
  const Index right = draw(image.width);
  Image shifted = blank_image(image.height, image.width, image.channels);
  for (Index y = std::max<Index>(down, 0); y < image.height + std::min<Index>(down, 0); ++y) {
    const Index from = (y - down) * image.width + std::max<Index>(-right, 0);
    const Index to = y * image.width + std::max<Index>(right, 0);
    std::copy_n(&image.pixels[from * image.channels],
                (image.width - std::abs(right)) * image.channels,
                &shifted.pixels[to * image.channels]);
  }
  return shifted;
}

void mirror(Image& image) {
  const Index channels = image.channels;
  for (Index y = 0; y < image.height; ++y) {
    std::uint8_t* line = &image.pixels[y * image.width * channels];
    for (Index x = 0; x < image.width / 2; ++x) {
      std::swap_ranges(line + x * channels, line + (x + 1) * channels,
                       line + (image.width - 1 - x) * channels);
    }
  }
}

}  // namespace

Image transform(Image image, const Preprocessing& target, Augment augment, Random random) {
  image = augment == Augment::imagenet ? random_resized_crop(std::move(image), target, random)
                                       : central_crop(std::move(image), target);
  if (augment == Augment::crop_flip) image = random_shift(image, random);
  if (augment != Augment::none && random.coin()) mirror(image);
  return with_channels(std::move(image), target.channels);
}

}  // namespace residua
