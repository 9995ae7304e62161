#include <algorithm>
#include <cmath>

#include "data/augment/augmentation.h"

namespace residua {
namespace {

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

float blend_pair(const Canvas& first, const Canvas& second, double share) {
  const auto parts = static_cast<int>(std::lround(256 * share));
  std::uint8_t* one = first.pixels;
  std::uint8_t* other = second.pixels;
  const Index count = std::ssize(first.values());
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

float mix_pair(const Canvas& first, const Canvas& second, const Augmentation& augmentation,
               Random random) {
  if (augmentation.cutmix == 0 || (augmentation.mixup > 0 && random.coin())) {
    return blend_pair(first, second, beta_draw(augmentation.mixup, random));
  }
  const double share = beta_draw(augmentation.cutmix, random);
  return swap_rectangle(first, second, share, random);
}

}  // namespace residua
