#include "data/image/resample.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace residua {
namespace {

/// For each output position of one axis, the inputs that it averages and their weights.
class Filter {
 public:
  Filter(Extent extent, Index input_size, Index output_size) {
    const double step = extent.length / static_cast<double>(output_size);
    const double radius = std::max(step, 1.0);
    stride_ = 2 * static_cast<Index>(std::ceil(radius)) + 1;
    weights_.resize(output_size * stride_);
    for (Index output = 0; output < output_size; ++output) {
      const double center = extent.begin + (static_cast<double>(output) + 0.5) * step;
      const Range taps{std::max<Index>(std::llround(center - radius), 0),
                       std::min<Index>(std::llround(center + radius), input_size)};
      float* weight = &weights_[output * stride_];
      for (Index tap = 0; tap < taps.size(); ++tap) {
        const double distance = std::abs(static_cast<double>(taps.begin + tap) + 0.5 - center);
        weight[tap] = static_cast<float>(std::max(0.0, 1 - distance / radius));
      }
      const float total = std::accumulate(weight, weight + taps.size(), 0.0F);
      for (Index tap = 0; tap < taps.size(); ++tap) weight[tap] /= total;
      taps_.push_back(taps);
    }
  }

  [[nodiscard]] Range taps(Index output) const { return taps_[output]; }
  [[nodiscard]] const float* weights(Index output) const { return &weights_[output * stride_]; }
  [[nodiscard]] Range span() const { return {taps_.front().begin, taps_.back().end}; }

 private:
  Index stride_ = 0;
  std::vector<Range> taps_;
  std::vector<float> weights_;
};

template <Index channels>
void filter_across(const float* line, const Filter& across, Index width, std::uint8_t* result) {
  for (Index x = 0; x < width; ++x) {
    const float* source = line + (across.taps(x).begin - across.span().begin) * channels;
    for (Index c = 0; c < channels; ++c) {
      float sum = 0.5F;
      for (Index tap = 0; tap < across.taps(x).size(); ++tap) {
        sum += across.weights(x)[tap] * source[tap * channels + c];
      }
      result[x * channels + c] = static_cast<std::uint8_t>(std::min(sum, 255.0F));
    }
  }
}

}  // namespace

// Down first, because that pass runs over contiguous bytes and vectorises.
Image resample(const Image& image, const Region& region, Index height, Index width) {
  const Filter down(region.vertical, image.height, height);
  const Filter across(region.horizontal, image.width, width);
  Image result = blank_image(height, width, image.channels);
  const Index line_size = across.span().size() * image.channels;
  std::vector<float> line(line_size);
  for (Index y = 0; y < height; ++y) {
    std::ranges::fill(line, 0.0F);
    float* sums = line.data();
    for (Index tap = 0; tap < down.taps(y).size(); ++tap) {
      const Index first_pixel = (down.taps(y).begin + tap) * image.width + across.span().begin;
      const std::uint8_t* source = &image.pixels[first_pixel * image.channels];
      const float weight = down.weights(y)[tap];
#pragma omp simd
      for (Index i = 0; i < line_size; ++i) sums[i] += weight * static_cast<float>(source[i]);
    }
    const auto finish = image.channels == 1 ? filter_across<1> : filter_across<3>;
    finish(sums, across, width, &result.pixels[y * width * image.channels]);
  }
  return result;
}

}  // namespace residua
