#include "data/augment/effects.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace residua::effect {
namespace {

using Histogram = std::array<Index, 256>;

std::uint8_t level(float value) {
  return static_cast<std::uint8_t>(std::clamp(value, 0.0F, 255.0F));
}

std::uint8_t blend(float base, std::uint8_t value, double factor) {
  return level(base + static_cast<float>(factor) * (static_cast<float>(value) - base));
}

/// Replaces every `step`-th value from `first` on by what `map` gives for it.
template <class Map>
void remap(const Canvas& canvas, const Map& map, std::size_t first = 0, std::size_t step = 1) {
  std::array<std::uint8_t, 256> table{};
  for (int value = 0; value < 256; ++value) {
    table[value] = static_cast<std::uint8_t>(map(static_cast<std::uint8_t>(value)));
  }
  const auto values = canvas.values();
  for (std::size_t i = first; i < values.size(); i += step) values[i] = table[values[i]];
}

Histogram histogram_of(const Canvas& canvas, Index channel) {
  Histogram counts{};
  const auto values = canvas.values();
  for (Index i = channel; i < std::ssize(values); i += canvas.channels) ++counts[values[i]];
  return counts;
}

/// Returns the darkest and the brightest value that occur.
std::pair<int, int> extremes_of(const Histogram& counts) {
  int low = 0;
  int high = 255;
  while (counts[low] == 0) ++low;
  while (counts[high] == 0) --high;
  return {low, high};
}

template <class Visit>
void for_each_pixel(const Canvas& canvas, const Visit& visit) {
  for (Index i = 0; i < canvas.height * canvas.width; ++i) {
    visit(canvas.pixels + i * canvas.channels);
  }
}

}  // namespace

void scale_brightness(const Canvas& canvas, double factor) {
  remap(canvas, [=](std::uint8_t value) { return blend(0, value, factor); });
}

void scale_contrast(const Canvas& canvas, double factor) {
  Index total = 0;
  for_each_pixel(canvas, [&](const std::uint8_t* pixel) {
    total += canvas.channels == 1 ? *pixel : grey_of(pixel);
  });
  const float mean =
      std::round(static_cast<float>(total) / static_cast<float>(canvas.height * canvas.width));
  remap(canvas, [=](std::uint8_t value) { return blend(mean, value, factor); });
}

void scale_saturation(const Canvas& canvas, double factor) {
  if (canvas.channels == 1) return;
  for_each_pixel(canvas, [=](std::uint8_t* pixel) {
    const auto grey = static_cast<float>(grey_of(pixel));
    for (Index c = 0; c < 3; ++c) pixel[c] = blend(grey, pixel[c], factor);
  });
}

void scale_sharpness(const Canvas& canvas, double factor) {
  const Image sharp = copy_of(canvas);
  const Index next = canvas.channels;
  for (Index y = 1; y + 1 < canvas.height; ++y) {
    std::uint8_t* values = canvas.at(y, 0);
    for (Index i = next; i < (canvas.width - 1) * next; ++i) {
      int sum = 4 * values[i];  // The centre weighs 5, and each neighbour 1.
      for (const std::uint8_t* row : {sharp.at(y - 1, 0), sharp.at(y, 0), sharp.at(y + 1, 0)}) {
        sum += row[i - next] + row[i] + row[i + next];
      }
      const int blurred = (sum + 6) / 13;
      values[i] = blend(static_cast<float>(blurred), values[i], factor);
    }
  }
}

void turn_hue(const Canvas& canvas, double turn) {
  if (canvas.channels == 1) return;
  const auto sixths = static_cast<float>(6 * (turn - std::floor(turn)));
  for_each_pixel(canvas, [=](std::uint8_t* pixel) {
    const auto top = std::max_element(pixel, pixel + 3) - pixel;
    const float value = pixel[top];
    const float chroma = value - static_cast<float>(*std::min_element(pixel, pixel + 3));
    if (chroma == 0) return;
    const float hue = static_cast<float>(2 * top) + sixths +
                      static_cast<float>(pixel[(top + 1) % 3] - pixel[(top + 2) % 3]) / chroma;
    for (Index c = 0; c < 3; ++c) {
      float phase = hue + static_cast<float>(5 - 2 * c);
      while (phase >= 6) phase -= 6;
      pixel[c] = level(value + 0.5F - chroma * std::clamp(std::min(phase, 4 - phase), 0.0F, 1.0F));
    }
  });
}

void posterize(const Canvas& canvas, int bits) {
  remap(canvas, [=](int value) { return value >> (8 - bits) << (8 - bits); });
}

void solarize(const Canvas& canvas, double threshold) {
  remap(canvas, [=](int value) { return value >= threshold ? 255 - value : value; });
}

void autocontrast(const Canvas& canvas) {
  for (Index c = 0; c < canvas.channels; ++c) {
    const std::pair<int, int> used = extremes_of(histogram_of(canvas, c));
    if (used.first == used.second) continue;
    const auto stretch = [=](int value) {
      return std::clamp((value - used.first) * 255 / (used.second - used.first), 0, 255);
    };
    remap(canvas, stretch, c, canvas.channels);
  }
}

void equalize(const Canvas& canvas) {
  for (Index c = 0; c < canvas.channels; ++c) {
    const Histogram counts = histogram_of(canvas, c);
    const Index step = (canvas.height * canvas.width - counts[extremes_of(counts).second]) / 255;
    if (step == 0) continue;
    Histogram darker{};
    std::exclusive_scan(counts.begin(), counts.end(), darker.begin(), step / 2);
    remap(
        canvas, [&](int value) { return std::min<Index>(darker[value] / step, 255); }, c,
        canvas.channels);
  }
}

void warp(const Canvas& canvas, const Affine& source) {
  const Image before = copy_of(canvas);
  std::ranges::fill(canvas.values(), 0);
  const auto height = static_cast<double>(canvas.height);
  const auto width = static_cast<double>(canvas.width);
  for (Index row = 0; row < canvas.height; ++row) {
    const double y = static_cast<double>(row) + 0.5 - height / 2;
    for (Index column = 0; column < canvas.width; ++column) {
      const double x = static_cast<double>(column) + 0.5 - width / 2;
      const double across = source.xx * x + source.xy * y + source.x0 + width / 2;
      const double down = source.yx * x + source.yy * y + source.y0 + height / 2;
      if (across < 0 || across >= width || down < 0 || down >= height) continue;
      std::copy_n(before.at(static_cast<Index>(down), static_cast<Index>(across)), canvas.channels,
                  canvas.at(row, column));
    }
  }
}

}  // namespace residua::effect
