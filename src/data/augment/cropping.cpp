#include <algorithm>
#include <cmath>

#include "data/augment/augmentation.h"

namespace residua {
namespace {

/// Returns the part of an axis that is left after scaling it to `scaled` and keeping the middle
/// `kept`.
Extent central_extent(double size, double scaled, double kept, bool rounds_down) {
  scaled = std::max(std::floor(scaled + 1e-9), kept);
  const double margin = (scaled - kept) / 2;
  return {(rounds_down ? std::floor(margin) : std::nearbyint(margin)) * size / scaled,
          kept * size / scaled};
}

// Rounds as torchvision's Resize followed by CenterCrop does, but scales only what is kept.
Crop central_crop(double height, double width, const Preprocessing& target) {
  const auto kept_height = static_cast<double>(target.height);
  const auto kept_width = static_cast<double>(target.width);
  const double scale = std::max(std::floor(kept_height / target.crop_ratio) / height,
                                std::floor(kept_width / target.crop_ratio) / width);
  return {central_extent(height, height * scale, kept_height, target.crop_rounds_down),
          central_extent(width, width * scale, kept_width, target.crop_rounds_down),
          target.interpolation};
}

/// Draws as torchvision's RandomResizedCrop does. After ten draws that do not fit, it leaves `crop`
/// unchanged.
void draw_resized_crop(Index height, Index width, const Augmentation& limits, Random& random,
                       Crop& crop) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area =
        random.uniform(limits.area[0], limits.area[1]) * static_cast<double>(height * width);
    const double aspect =
        limits.aspect[0] * std::pow(limits.aspect[1] / limits.aspect[0], random.uniform());
    const Index rows = std::llround(std::sqrt(area / aspect));
    const Index columns = std::llround(std::sqrt(area * aspect));
    if (rows < 1 || columns < 1 || rows > height || columns > width) continue;
    const auto place = [&](Index length, Index size) {
      return Extent{static_cast<double>(random.below(size - length + 1)),
                    static_cast<double>(length)};
    };
    crop.vertical = place(rows, height);
    crop.horizontal = place(columns, width);
    return;
  }
}

void draw_flip(Extent& extent, Random& random) {
  extent.reversed = random.coin();
  if (extent.reversed) extent.shift = -extent.shift;
}

}  // namespace

Crop draw_crop(Index height, Index width, const Preprocessing& target,
               const Augmentation& augmentation, Random& random) {
  Crop crop = central_crop(static_cast<double>(height), static_cast<double>(width), target);
  if (augmentation.crop == Augment::imagenet) {
    draw_resized_crop(height, width, augmentation, random, crop);
  } else if (augmentation.crop == Augment::crop_flip) {
    const auto draw_shift = [&](Index size) {
      const Index most = std::min(augmentation.pad < 0 ? size / 8 : augmentation.pad, size - 1);
      return random.below(2 * most + 1) - most;
    };
    crop.vertical.shift = draw_shift(target.height);
    crop.horizontal.shift = draw_shift(target.width);
  }
  const Flip flip = augmentation.flip;
  if (flip == Flip::horizontal || flip == Flip::both) draw_flip(crop.horizontal, random);
  if (flip == Flip::vertical || flip == Flip::both) draw_flip(crop.vertical, random);
  return crop;
}

}  // namespace residua
