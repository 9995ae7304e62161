#pragma once

#include <array>
#include <string_view>

#include "base/random.h"
#include "data/image/orientation.h"
#include "data/image/preprocessing.h"

namespace residua {

/// Which part of a training image is used.
enum class Augment {
  /// Takes the central crop that evaluation uses.
  none,
  /// Shifts the central crop at random, filling with black.
  crop_flip,
  /// Takes a part of random area and aspect ratio (Szegedy et al. 2015).
  imagenet,
};

inline constexpr std::array<std::string_view, 3> augment_names{"none", "crop-flip", "imagenet"};

enum class Flip { none, horizontal, vertical, both };

inline constexpr std::array<std::string_view, 4> flip_names{"none", "horizontal", "vertical",
                                                            "both"};

/// How far training images are turned at random.
struct Rotation {
  /// An image is turned by 0, 90, 180 or 270 degrees before it is cropped, which blurs nothing.
  bool quarter_turns = false;
  /// The cropped image is turned by up to this angle, either way.
  double degrees = 0;
};

/// RandAugment (Cubuk et al. 2020) or TrivialAugment (Müller and Hutter 2021).
enum class AutoAugment { none, rand, trivial };

inline constexpr std::array<std::string_view, 3> auto_augment_names{"none", "rand", "trivial"};

/// How training images vary. The steps happen in the order of the members, and the default changes
/// nothing.
struct Augmentation {
  Augment crop = Augment::none;
  std::array<double, 2> area{0.08, 1};
  std::array<double, 2> aspect{3.0 / 4, 4.0 / 3};
  /// This is the largest shift of crop_flip, in pixels. A negative value means an eighth of each
  /// side.
  Index pad = -1;
  Flip flip = Flip::none;
  Rotation rotation = {};

  AutoAugment automatic = AutoAugment::none;
  Index rand_operations = 2;
  /// RandAugment's magnitude runs from 0 to 30.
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
  /// Tells whether an image can differ from one epoch to the next.
  [[nodiscard]] bool varies() const {
    return crop != Augment::none || flip != Flip::none || !only_crops();
  }
  /// Tells whether nothing is asked for beyond cropping and flipping.
  [[nodiscard]] bool only_crops() const {
    return automatic == AutoAugment::none && colour_jitter == 0 && hue_jitter == 0 &&
           erase_probability == 0 && !mixes() && !rotation.quarter_turns && rotation.degrees == 0;
  }
};

/// Which part of an image becomes the input, and where in the input it goes.
struct Framing {
  Crop crop;
  /// The resampled crop is transposed.
  bool transposed = false;
  /// It then covers these rows and columns, which a shift may have moved partly outside the input.
  /// Only Fit::pad leaves any of the input uncovered.
  Range rows;
  Range columns;

  // These give the size that the crop is resampled to.
  [[nodiscard]] Index crop_height() const { return (transposed ? columns : rows).size(); }
  [[nodiscard]] Index crop_width() const { return (transposed ? rows : columns).size(); }
};

/// Draws the framing of an image of `height` x `width` stored pixels, which `orientation` makes
/// upright.
[[nodiscard]] Framing draw_framing(Index height, Index width, Orientation orientation,
                                   const Preprocessing& target, const Augmentation& augmentation,
                                   Random& random);

/// Applies rotation by any angle, RandAugment or TrivialAugment, colour jitter and random erasing
/// to a cropped image. Erasing paints with the mean colour, which the network sees as zero.
void distort(const Canvas& canvas, const Augmentation& augmentation,
             const PixelStatistics& statistics, Random& random);

/// Mixes two images of one shape into each other, by mixup (Zhang et al. 2018) or cutmix (Yun et
/// al. 2019). If both are enabled, a coin decides. Returns the share that each image now has of the
/// other.
[[nodiscard]] float mix_pair(const Canvas& first, const Canvas& second,
                             const Augmentation& augmentation, Random random);

}  // namespace residua
