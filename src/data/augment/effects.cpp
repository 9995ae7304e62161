// Each effect is written once for both types of pixel. Bytes are rounded as Pillow rounds them, and
// floats are only clipped.
#include "data/augment/effects.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <ranges>

namespace residua::effect {
namespace {

using Histogram = std::array<Index, 256>;

template <class Sample>
constexpr bool is_byte = std::is_same_v<Sample, std::uint8_t>;

template <class Sample>
Sample level(float value) {
  return static_cast<Sample>(std::clamp(value, 0.0F, 255.0F));
}

template <class Sample>
Sample nearest_level(float value) {
  return level<Sample>(is_byte<Sample> ? value + 0.5F : value);
}

template <class Sample>
Sample blend(float base, Sample value, double factor) {
  return level<Sample>(base + static_cast<float>(factor) * (static_cast<float>(value) - base));
}

/// Replaces every `step`-th value from `first` on by what `map` gives for it.
template <class Sample, class Map>
void remap(std::span<Sample> values, const Map& map, std::size_t first = 0, std::size_t step = 1) {
  if constexpr (is_byte<Sample>) {
    std::array<Sample, 256> table{};
    for (int value = 0; value < 256; ++value)
      table[value] = static_cast<Sample>(map(static_cast<Sample>(value)));
    for (std::size_t i = first; i < values.size(); i += step) values[i] = table[values[i]];
  } else {
    for (std::size_t i = first; i < values.size(); i += step) values[i] = map(values[i]);
  }
}

template <class Sample>
void turn_hue_of(Sample* pixel, float sixths) {
  const auto top = std::max_element(pixel, pixel + 3) - pixel;
  const float value = pixel[top];
  const float chroma = value - static_cast<float>(*std::min_element(pixel, pixel + 3));
  if (chroma == 0) return;
  const float hue = static_cast<float>(2 * top) + sixths +
                    static_cast<float>(pixel[(top + 1) % 3] - pixel[(top + 2) % 3]) / chroma;
  for (Index c = 0; c < 3; ++c) {
    float phase = hue + static_cast<float>(5 - 2 * c);
    while (phase >= 6) phase -= 6;
    const float rounded = is_byte<Sample> ? value + 0.5F : value;
    pixel[c] = level<Sample>(rounded - chroma * std::clamp(std::min(phase, 4 - phase), 0.0F, 1.0F));
  }
}

template <class Sample>
void equalize_channel(std::span<Sample> values, Index channel, Index channels) {
  Histogram counts{};
  for (Index i = channel; i < std::ssize(values); i += channels)
    ++counts[static_cast<std::size_t>(values[i])];
  const Index brightest = *std::ranges::find_if(std::views::reverse(counts), std::identity());
  const Index step = (std::ssize(values) / channels - brightest) / 255;
  if (step == 0) return;
  Histogram darker{};
  std::exclusive_scan(counts.begin(), counts.end(), darker.begin(), step / 2);
  const auto flatten = [&](Sample value) {
    const auto bin = static_cast<std::size_t>(value);
    if constexpr (is_byte<Sample>) {
      return std::min<Index>(darker[bin] / step, 255);
    } else {
      // Values within one bin stay apart, and in order.
      const float within = (value - std::floor(value)) * static_cast<float>(counts[bin]);
      return level<float>((static_cast<float>(darker[bin]) + within) / static_cast<float>(step));
    }
  };
  remap(values, flatten, channel, channels);
}

/// Calls `visit(row, column, down, across)` for each pixel whose source lies within the image.
template <class Visit>
void for_each_source(const Canvas& canvas, const Affine& source, const Visit& visit) {
  const auto height = static_cast<double>(canvas.height);
  const auto width = static_cast<double>(canvas.width);
  for (Index row = 0; row < canvas.height; ++row) {
    const double y = static_cast<double>(row) + 0.5 - height / 2;
    for (Index column = 0; column < canvas.width; ++column) {
      const double x = static_cast<double>(column) + 0.5 - width / 2;
      const double across = source.xx * x + source.xy * y + source.x0 + width / 2;
      const double down = source.yx * x + source.yy * y + source.y0 + height / 2;
      if (across >= 0 && across < width && down >= 0 && down < height)
        visit(row, column, down, across);
    }
  }
}

/// The two pixels of an axis between whose centres a position lies, and the second one's weight.
struct Neighbours {
  Neighbours(double position, Index size) {
    const double from_first_centre = std::max(position - 0.5, 0.0);
    first = static_cast<Index>(from_first_centre);
    second = std::min(first + 1, size - 1);
    weight = static_cast<float>(from_first_centre - static_cast<double>(first));
  }

  [[nodiscard]] float between(float of_first, float of_second) const {
    return of_first + weight * (of_second - of_first);
  }

  Index first;
  Index second;
  float weight;
};

}  // namespace

void scale_brightness(const Canvas& canvas, double factor) {
  visit_samples(canvas, [=](auto values) {
    remap(values, [=](auto value) { return blend(0, value, factor); });
  });
}

void scale_contrast(const Canvas& canvas, double factor) {
  // Bands that are not colours have no common grey, so each is scaled about its own mean.
  const Index channels = canvas.channels;
  const Index groups = channels == 3 ? 1 : channels;
  visit_samples(canvas, [=]<class Sample>(std::span<Sample> values) {
    for (Index c = 0; c < groups; ++c) {
      std::conditional_t<is_byte<Sample>, Index, double> total = 0;
      for (Index i = c; i < std::ssize(values); i += channels)
        total += channels == 3 ? grey_of(&values[i]) : values[i];
      float mean = static_cast<float>(total) / static_cast<float>(canvas.height * canvas.width);
      if (is_byte<Sample>) mean = std::round(mean);
      remap(values, [=](Sample value) { return blend(mean, value, factor); }, c, groups);
    }
  });
}

void scale_saturation(const Canvas& canvas, double factor) {
  if (canvas.channels != 3) return;
  visit_samples(canvas, [=](auto values) {
    for (std::size_t i = 0; i < values.size(); i += 3) {
      const auto grey = static_cast<float>(grey_of(&values[i]));
      for (std::size_t c = i; c < i + 3; ++c) values[c] = blend(grey, values[c], factor);
    }
  });
}

void scale_sharpness(const Canvas& canvas, double factor) {
  const Image sharp = copy_of(canvas);
  const Index next = canvas.channels;
  const Index below = canvas.width * next;
  visit_samples(canvas, [&]<class Sample>(std::span<Sample> values) {
    const Sample* before = sharp.samples<Sample>().data();
    for (Index y = 1; y + 1 < canvas.height; ++y) {
      for (Index i = y * below + next; i < (y + 1) * below - next; ++i) {
        auto sum = 4 * before[i];  // The centre weighs 5, and each neighbour 1.
        for (const Index at : {i - below, i, i + below})
          sum += before[at - next] + before[at] + before[at + next];
        const auto blurred = (is_byte<Sample> ? sum + 6 : sum) / 13;
        values[i] = blend(static_cast<float>(blurred), before[i], factor);
      }
    }
  });
}

void turn_hue(const Canvas& canvas, double turn) {
  if (canvas.channels != 3) return;
  const auto sixths = static_cast<float>(6 * (turn - std::floor(turn)));
  visit_samples(canvas, [=](auto values) {
    for (std::size_t i = 0; i < values.size(); i += 3) turn_hue_of(&values[i], sixths);
  });
}

void posterize(const Canvas& canvas, int bits) {
  if (bits == 8) return;
  visit_samples(canvas, [=]<class Sample>(std::span<Sample> values) {
    remap(values, [=](Sample value) {
      return static_cast<Sample>(static_cast<int>(value) >> (8 - bits) << (8 - bits));
    });
  });
}

void solarize(const Canvas& canvas, double threshold) {
  visit_samples(canvas, [=](auto values) {
    remap(values, [=](auto value) { return value >= threshold ? 255 - value : value; });
  });
}

void autocontrast(const Canvas& canvas) {
  visit_samples(canvas, [&]<class Sample>(std::span<Sample> values) {
    for (Index c = 0; c < canvas.channels; ++c) {
      Sample low = 255;
      Sample high = 0;
      for (Index i = c; i < std::ssize(values); i += canvas.channels) {
        low = std::min(low, values[i]);
        high = std::max(high, values[i]);
      }
      if (low == high) continue;
      const auto stretch = [=](Sample value) {
        const auto stretched = (value - low) * 255 / (high - low);
        return level<Sample>(static_cast<float>(stretched));
      };
      remap(values, stretch, c, canvas.channels);
    }
  });
}

void equalize(const Canvas& canvas) {
  visit_samples(canvas, [&](auto values) {
    for (Index c = 0; c < canvas.channels; ++c) equalize_channel(values, c, canvas.channels);
  });
}

void warp(const Canvas& canvas, const Affine& source) {
  const Image before = copy_of(canvas);
  std::ranges::fill(canvas.bytes(), 0);
  const Index width = canvas.width;
  const Index bytes = canvas.pixel_bytes();
  const std::uint8_t* from = before.pixels.data();
  std::uint8_t* to = canvas.pixels;
  for_each_source(canvas, source, [=](Index row, Index column, double down, double across) {
    std::copy_n(from + (static_cast<Index>(down) * width + static_cast<Index>(across)) * bytes,
                bytes, to + (row * width + column) * bytes);
  });
}

Affine rotation_by(double degrees) {
  const double angle = degrees * std::numbers::pi / 180;
  return {std::cos(angle), -std::sin(angle), 0, std::sin(angle), std::cos(angle), 0};
}

void rotate(const Canvas& canvas, double degrees) {
  const Image before = copy_of(canvas);
  std::ranges::fill(canvas.bytes(), 0);
  const Index channels = canvas.channels;
  visit_samples(canvas, [&]<class Sample>(std::span<Sample> values) {
    const auto interpolate = [&](Index row, Index column, double down, double across) {
      const Neighbours rows(down, canvas.height);
      const Neighbours columns(across, canvas.width);
      const Sample* upper = &before.samples<Sample>()[rows.first * canvas.width * channels];
      const Sample* lower = &before.samples<Sample>()[rows.second * canvas.width * channels];
      Sample* result = &values[(row * canvas.width + column) * channels];
      for (Index c = 0; c < channels; ++c) {
        const Index left = columns.first * channels + c;
        const Index right = columns.second * channels + c;
        result[c] = nearest_level<Sample>(rows.between(columns.between(upper[left], upper[right]),
                                                       columns.between(lower[left], lower[right])));
      }
    };
    for_each_source(canvas, rotation_by(degrees), interpolate);
  });
}

}  // namespace residua::effect
