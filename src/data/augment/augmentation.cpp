// Makes the random choices of augmentation: the crop, the distortions and the mixing of two images.
// Each choice comes from the Random that the caller passes, never from shared state, so an image
// varies the same way on any thread or rank. Changing the order of the draws changes every run.
#include "data/augment/augmentation.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/augment/effects.h"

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

/// Keeps the central `crop_ratio` of both axes, whatever the input's shape.
Crop whole_crop(double height, double width, const Preprocessing& target) {
  const auto middle = [&](double size) {
    return Extent{(1 - target.crop_ratio) * size / 2, target.crop_ratio * size};
  };
  return {middle(height), middle(width), target.interpolation};
}

/// Draws as torchvision's RandomResizedCrop does, at aspect ratios relative to `usual_aspect`.
/// After ten draws that do not fit, it leaves `crop` unchanged.
void draw_resized_crop(Index height, Index width, double usual_aspect, const Augmentation& limits,
                       Random& random, Crop& crop) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area =
        random.uniform(limits.area[0], limits.area[1]) * static_cast<double>(height * width);
    const double aspect = usual_aspect * limits.aspect[0] *
                          std::pow(limits.aspect[1] / limits.aspect[0], random.uniform());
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

Crop draw_crop(Index height, Index width, const Preprocessing& target,
               const Augmentation& augmentation, Random& random) {
  const auto rows = static_cast<double>(height);
  const auto columns = static_cast<double>(width);
  const bool crops = target.fit == Fit::crop;
  Crop crop = (crops ? central_crop : whole_crop)(rows, columns, target);
  if (augmentation.crop == Augment::imagenet) {
    draw_resized_crop(height, width, crops ? 1 : columns / rows, augmentation, random, crop);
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

/// Centres the crop within the input at its own shape. A shift then moves it whole, over the
/// borders.
void place_between_borders(Framing& framing, const Preprocessing& target) {
  Crop& crop = framing.crop;
  const double scale = std::min(static_cast<double>(target.height) / crop.vertical.length,
                                static_cast<double>(target.width) / crop.horizontal.length);
  const auto place = [=](Extent& extent, Index size) {
    const Index length = std::clamp<Index>(std::llround(extent.length * scale), 1, size);
    const Index begin = (size - length) / 2 + std::exchange(extent.shift, 0);
    return Range{begin, begin + length};
  };
  framing.rows = place(crop.vertical, target.height);
  framing.columns = place(crop.horizontal, target.width);
}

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
      effect::warp(canvas, effect::rotation_by(most.degrees * either_way));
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
  Image mean = blank_image(1, 1, canvas.channels, canvas.type);
  visit_samples(mean.canvas(), [&]<class Sample>(std::span<Sample> levels) {
    const double rounding = canvas.type == DType::u8 ? 0.5 : 0;
    for (std::size_t c = 0; c < levels.size(); ++c)
      levels[c] = static_cast<Sample>(std::clamp(255 * statistics.mean[c] + rounding, 0.0, 255.0));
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
        std::ranges::copy(mean.pixels, canvas.at(y, x));
      }
    }
    return;
  }
}

/// Returns the logarithm of a Gamma(shape) draw, by Marsaglia and Tsang's method. For a small shape
/// the draw itself would underflow.
double log_gamma_draw(double shape, Random& random) {
  const double boost = std::log(1 - random.uniform()) / shape;
  const double d = shape + 2.0 / 3;
  while (true) {
    const double x = random.normal();
    const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && std::log(1 - random.uniform()) < x * x / 2 + d - d * v + d * std::log(v)) {
      return std::log(d * v) + boost;
    }
  }
}

double beta_draw(double alpha, Random& random) {
  const double first = log_gamma_draw(alpha, random);
  return 1 / (1 + std::exp(log_gamma_draw(alpha, random) - first));
}

float blend_floats(std::span<float> one, std::span<float> other, float share) {
  for (std::size_t i = 0; i < one.size(); ++i) {
    const float moved = share * (other[i] - one[i]);
    one[i] += moved;
    other[i] -= moved;
  }
  return share;
}

float blend_pair(const Canvas& first, const Canvas& second, double share) {
  if (first.type == DType::f32)
    return blend_floats(first.samples<float>(), second.samples<float>(), static_cast<float>(share));
  const auto parts = static_cast<int>(std::lround(256 * share));
  std::uint8_t* one = first.pixels;
  std::uint8_t* other = second.pixels;
  const Index count = std::ssize(first.bytes());
#pragma omp simd
  for (Index i = 0; i < count; ++i) {
    const int moved = (parts * (other[i] - one[i]) + 128) >> 8;
    one[i] = static_cast<std::uint8_t>(one[i] + moved);
    other[i] = static_cast<std::uint8_t>(other[i] - moved);
  }
  return static_cast<float>(parts) / 256;
}

float swap_rectangle(const Canvas& first, const Canvas& second, double share, Random& random) {
  const auto draw = [&](Index size) {
    const auto half = static_cast<Index>(std::sqrt(share) * static_cast<double>(size) / 2);
    const Index centre = random.below(size);
    return Range{std::max<Index>(centre - half, 0), std::min(centre + half, size)};
  };
  const Range rows = draw(first.height);
  const Range columns = draw(first.width);
  for (Index y = rows.begin; y < rows.end; ++y) {
    std::swap_ranges(first.at(y, columns.begin), first.at(y, columns.end),
                     second.at(y, columns.begin));
  }
  return static_cast<float>(rows.size() * columns.size()) /
         static_cast<float>(first.height * first.width);
}

}  // namespace

Framing draw_framing(Index height, Index width, Orientation orientation,
                     const Preprocessing& target, const Augmentation& augmentation,
                     Random& random) {
  // These are the numbers that EXIF gives to the four turns.
  constexpr std::array turns{1, 6, 3, 8};
  const Orientation turn =
      orientation_numbered(turns[augmentation.rotation.quarter_turns ? random.below(4) : 0]);
  const bool transposed = orientation.transpose != turn.transpose;
  Framing framing{draw_crop(transposed ? width : height, transposed ? height : width, target,
                            augmentation, random),
                  transposed,
                  {0, target.height},
                  {0, target.width}};
  if (target.fit == Fit::pad) place_between_borders(framing, target);
  const Crop upright = as_stored(framing.crop, turn, orientation.transpose ? width : height,
                                 orientation.transpose ? height : width);
  framing.crop = as_stored(upright, orientation, height, width);
  return framing;
}

void distort(const Canvas& canvas, const Augmentation& augmentation,
             const PixelStatistics& statistics, Random& random) {
  if (const double most = augmentation.rotation.degrees; most > 0)
    effect::rotate(canvas, random.uniform(-most, most));
  augment_automatically(canvas, augmentation, random);
  jitter_colours(canvas, augmentation, random);
  if (random.uniform() < augmentation.erase_probability)
    erase_rectangle(canvas, statistics, random);
}

float mix_pair(const Canvas& first, const Canvas& second, const Augmentation& augmentation,
               Random random) {
  if (augmentation.cutmix == 0 || (augmentation.mixup > 0 && random.coin())) {
    return blend_pair(first, second, beta_draw(augmentation.mixup, random));
  }
  const double share = beta_draw(augmentation.cutmix, random);
  return swap_rectangle(first, second, share, random);
}

}  // namespace residua
