#include <algorithm>
#include <cmath>
#include <numbers>

#include "data/augment/augmentation.h"
#include "data/augment/effects.h"

namespace residua {
namespace {

/// What the operations do at the full magnitude. The figures are torchvision's.
struct OperationLimits {
  double shear, shift_across, shift_down, degrees, enhancement, bits_lost;
};

constexpr Index magnitudes = 31;

void apply_any_operation(const Canvas& canvas, const OperationLimits& most, Index magnitude,
                         Random& random) {
  const double strength = static_cast<double>(magnitude) / (magnitudes - 1);
  const double either_way = random.coin() ? strength : -strength;
  const double factor = 1 + most.enhancement * either_way;
  const double angle = most.degrees * either_way * std::numbers::pi / 180;
  constexpr Index operations = 14;
  switch (random.below(operations)) {
    case 0:
      effect::warp(canvas, {.xy = most.shear * either_way});
      break;
    case 1:
      effect::warp(canvas, {.yx = most.shear * either_way});
      break;
    case 2:
      effect::warp(canvas, {.x0 = std::trunc(most.shift_across * either_way)});
      break;
    case 3:
      effect::warp(canvas, {.y0 = std::trunc(most.shift_down * either_way)});
      break;
    case 4:
      effect::warp(canvas,
                   {std::cos(angle), -std::sin(angle), 0, std::sin(angle), std::cos(angle), 0});
      break;
    case 5:
      effect::scale_brightness(canvas, factor);
      break;
    case 6:
      effect::scale_saturation(canvas, factor);
      break;
    case 7:
      effect::scale_contrast(canvas, factor);
      break;
    case 8:
      effect::scale_sharpness(canvas, factor);
      break;
    case 9:
      effect::posterize(canvas, 8 - static_cast<int>(std::lround(most.bits_lost * strength)));
      break;
    case 10:
      effect::solarize(canvas, 255 * (1 - strength));
      break;
    case 11:
      effect::autocontrast(canvas);
      break;
    case 12:
      effect::equalize(canvas);
      break;
    default:  // The identity is one of the operations.
      break;
  }
}

void augment_automatically(const Canvas& canvas, const Augmentation& augmentation, Random& random) {
  if (augmentation.automatic == AutoAugment::trivial) {
    apply_any_operation(canvas, {0.99, 32, 32, 135, 0.99, 6}, random.below(magnitudes), random);
  } else if (augmentation.automatic == AutoAugment::rand) {
    constexpr double shift = 150.0 / 331;
    const OperationLimits most{0.3,
                               shift * static_cast<double>(canvas.width),
                               shift * static_cast<double>(canvas.height),
                               30,
                               0.9,
                               4};
    for (Index i = 0; i < augmentation.rand_operations; ++i) {
      apply_any_operation(canvas, most, augmentation.rand_magnitude, random);
    }
  }
}

void jitter_colours(const Canvas& canvas, const Augmentation& augmentation, Random& random) {
  if (const double most = augmentation.colour_jitter; most > 0) {
    std::array order{effect::scale_brightness, effect::scale_contrast, effect::scale_saturation};
    for (Index i = 2; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
    for (const auto scale : order) scale(canvas, random.uniform(1 - most, 1 + most));
  }
  if (const double most = augmentation.hue_jitter; most > 0) {
    effect::turn_hue(canvas, random.uniform(-most, most));
  }
}

/// Applies random erasing (Zhong et al. 2020) to 2 to 33% of the area, at an aspect ratio of 0.3 to
/// 3.3.
void erase_rectangle(const Canvas& canvas, const PixelStatistics& statistics, Random& random) {
  std::array<std::uint8_t, 3> mean{};
  std::ranges::transform(statistics.mean, mean.begin(), [](double share) {
    return static_cast<std::uint8_t>(std::clamp(255 * share + 0.5, 0.0, 255.0));
  });
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area =
        random.uniform(0.02, 0.33) * static_cast<double>(canvas.height * canvas.width);
    const double aspect = 0.3 * std::pow(3.3 / 0.3, random.uniform());
    const Index rows = std::llround(std::sqrt(area * aspect));
    const Index columns = std::llround(std::sqrt(area / aspect));
    if (rows >= canvas.height || columns >= canvas.width) continue;
    const Index top = random.below(canvas.height - rows + 1);
    const Index left = random.below(canvas.width - columns + 1);
    for (Index y = top; y < top + rows; ++y) {
      for (Index x = left; x < left + columns; ++x) {
        std::copy_n(mean.begin(), canvas.channels, canvas.at(y, x));
      }
    }
    return;
  }
}

}  // namespace

void distort(const Canvas& canvas, const Augmentation& augmentation,
             const PixelStatistics& statistics, Random& random) {
  augment_automatically(canvas, augmentation, random);
  jitter_colours(canvas, augmentation, random);
  if (random.uniform() < augmentation.erase_probability)
    erase_rectangle(canvas, statistics, random);
}

}  // namespace residua
