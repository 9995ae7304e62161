#include "data/image/resample.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace residua {
namespace {

AxisFilter make_filter(const Extent& extent, Interpolation interpolation, Index input_size,
                       Index output_size) {
  std::vector<Taps> all;
  all.reserve(output_size);
  AxisFilter filter{.reach = {input_size, 0}};
  for (Index output = 0; output < output_size; ++output) {
    const Taps& taps = all.emplace_back(extent, interpolation, input_size, output_size, output);
    if (taps.count <= 0) continue;
    filter.stride = std::max(filter.stride, taps.count);
    filter.reach = {std::min(filter.reach.begin, taps.begin),
                    std::max(filter.reach.end, taps.begin + taps.count)};
  }
  filter.reach.begin = std::min(filter.reach.begin, filter.reach.end);
  filter.weights.resize(output_size * filter.stride);
  float* weights = filter.weights.data();
  for (const Taps& taps : all) {
    filter.inputs.push_back(taps.count > 0 ? Range{taps.begin, taps.begin + taps.count}
                                           : Range{filter.reach.begin, filter.reach.begin});
    float total = 0;
    for (Index tap = 0; tap < taps.count; ++tap) total += weights[tap] = taps.weight(tap);
    for (Index tap = 0; tap < taps.count; ++tap) weights[tap] /= total;
    weights += filter.stride;
  }
  return filter;
}

bool needs_no_filter(const Extent& extent, Index output_size) {
  return extent.length == static_cast<double>(output_size) &&
         extent.begin == std::floor(extent.begin);
}

/// Returns the input pixel for an output of an axis that needs no filter, or -1 for black.
Index source_of(const Extent& extent, Index size, Index output) {
  const Index position = output - extent.shift;
  if (position < 0 || position >= size) return -1;
  return static_cast<Index>(extent.begin) + (extent.reversed ? size - 1 - position : position);
}

/// `pixel_bytes` is a constant for the usual pixels, so that copying one takes no call.
template <class Count>
void copy_pixels(const Image& image, const Crop& crop, const Canvas& canvas, Count pixel_bytes) {
  std::ranges::fill(canvas.bytes(), 0);
  const Index first = std::max<Index>(crop.horizontal.shift, 0);
  const Index count = canvas.width - std::abs(crop.horizontal.shift);
  for (Index y = 0; y < canvas.height && count > 0; ++y) {
    const Index row = source_of(crop.vertical, canvas.height, y);
    if (row < 0) continue;
    const std::uint8_t* from = image.at(row, source_of(crop.horizontal, canvas.width, first));
    std::uint8_t* to = canvas.at(y, first);
    if (crop.horizontal.reversed) {
      for (Index x = 0; x < count; ++x)
        std::memcpy(to + x * pixel_bytes, from - x * pixel_bytes, pixel_bytes);
    } else {
      std::copy_n(from, count * pixel_bytes, to);
    }
  }
}

void add_scaled(const float* from, float weight, Index count, float* to) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) to[i] += weight * from[i];
}

/// Filters down and then across, and rounds nothing. A bicubic filter's overshoot is clipped.
void filter_floats(const Image& image, const AxisFilter& down, const AxisFilter& across,
                   const Canvas& canvas) {
  const Index channels = image.channels;
  const float* source = image.samples<float>().data() + across.reach.begin * channels;
  const std::span<float> results = canvas.samples<float>();
  std::ranges::fill(results, 0);
  std::vector<float> line(across.reach.size() * channels);
  for (Index y = 0; y < canvas.height; ++y) {
    std::ranges::fill(line, 0);
    for (Index tap = 0; tap < down.inputs[y].size(); ++tap) {
      add_scaled(source + (down.inputs[y].begin + tap) * image.width * channels,
                 down.weights[y * down.stride + tap], std::ssize(line), line.data());
    }
    for (Index x = 0; x < canvas.width; ++x) {
      const Range inputs = across.inputs[x];
      for (Index tap = 0; tap < inputs.size(); ++tap) {
        add_scaled(&line[(inputs.begin + tap - across.reach.begin) * channels],
                   across.weights[x * across.stride + tap], channels,
                   &results[(y * canvas.width + x) * channels]);
      }
    }
  }
  for (float& level : results) level = std::clamp(level, 0.0F, 255.0F);
}

}  // namespace

void resample(const Image& image, const Crop& crop, const Canvas& canvas) {
  if (needs_no_filter(crop.vertical, canvas.height) &&
      needs_no_filter(crop.horizontal, canvas.width)) {
    if (image.type == DType::f32) {
      copy_pixels(image, crop, canvas, image.pixel_bytes());
    } else if (image.channels == 1) {
      copy_pixels(image, crop, canvas, std::integral_constant<Index, 1>());
    } else {
      copy_pixels(image, crop, canvas, std::integral_constant<Index, 3>());
    }
    return;
  }
  const AxisFilter down =
      make_filter(crop.vertical, crop.interpolation, image.height, canvas.height);
  const AxisFilter across =
      make_filter(crop.horizontal, crop.interpolation, image.width, canvas.width);
  if (image.type == DType::f32) {
    filter_floats(image, down, across, canvas);
  } else {
    apply_filters(image, down, across, crop.vertical.reversed, canvas);
  }
}

// The GPU fuses the products of weights and pixels, and none of those that make the weights. A
// compiler may fuse the latter wherever its target has the instruction.
bool device_resamples_alike(const Crop& crop, Index height, Index width) {
#if defined(__x86_64__) && !defined(__FMA__)
  if (filters_with_fused_products()) return true;
#endif
  return needs_no_filter(crop.vertical, height) && needs_no_filter(crop.horizontal, width);
}

Image resample(const Image& image, const Crop& crop, Index height, Index width) {
  Image result = blank_image(height, width, image.channels, image.type);
  resample(image, crop, result.canvas());
  return result;
}

}  // namespace residua
