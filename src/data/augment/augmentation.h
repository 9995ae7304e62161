#pragma once

#include <array>
#include <string_view>

#include "base/random.h"
#include "data/image/preprocessing.h"

namespace residua {

/// Which part of a training image is used.
enum class Augment {
  /// The central crop that evaluation uses.
  none,
  /// That crop, shifted over black.
  crop_flip,
  /// A part of random area and aspect (Szegedy et al. 2015).
  imagenet,
};

inline constexpr std::array<std::string_view, 3> augment_names{"none", "crop-flip", "imagenet"};

enum class Flip { none, horizontal, vertical, both };

inline constexpr std::array<std::string_view, 4> flip_names{"none", "horizontal", "vertical",
                                                            "both"};

/// RandAugment (Cubuk et al. 2020) or TrivialAugment (Müller and Hutter 2021).
enum class AutoAugment { none, rand, trivial };

inline constexpr std::array<std::string_view, 3> auto_augment_names{"none", "rand", "trivial"};

/// How training images vary, in the order in which it happens. The default changes nothing.
struct Augmentation {
  Augment crop = Augment::none;
  std::array<double, 2> area{0.08, 1};
  std::array<double, 2> aspect{3.0 / 4, 4.0 / 3};
  /// The largest shift of crop_flip; if negative, an eighth of each side.
  Index pad = -1;
  Flip flip = Flip::none;

  AutoAugment automatic = AutoAugment::none;
  Index rand_operations = 2;
  /// Out of 30.
  Index rand_magnitude = 9;
  /// Brightness, contrast and saturation are each scaled by up to 1 ± this.
  double colour_jitter = 0;
  /// The hue turns by up to this share of the circle.
  double hue_jitter = 0;
  double erase_probability = 0;

  /// Each is the α of the Beta(α, α) that the partner's share is drawn from, or 0 for none.
  double mixup = 0;
  double cutmix = 0;

  [[nodiscard]] bool mixes() const { return mixup > 0 || cutmix > 0; }
  /// Whether cropping and flipping is all.
  [[nodiscard]] bool only_crops() const {
    return automatic == AutoAugment::none && colour_jitter == 0 && hue_jitter == 0 &&
           erase_probability == 0 && !mixes();
  }
};

/// The part of an upright `height` x `width` image that becomes the input.
[[nodiscard]] Crop draw_crop(Index height, Index width, const Preprocessing& target,
                             const Augmentation& augmentation, Random& random);

/// Applies to a cropped image what varies it alone. Erasing paints with the mean colour, which the
/// network sees as zero.
void distort(const Canvas& canvas, const Augmentation& augmentation,
             const PixelStatistics& statistics, Random& random);

/// Mixes two images of one shape into each other, by mixup (Zhang et al. 2018) or cutmix (Yun et
/// al. 2019); given both, by either. Returns the share that each now has of the other.
[[nodiscard]] float mix_pair(const Canvas& first, const Canvas& second,
                             const Augmentation& augmentation, Random random);

}  // namespace residua
