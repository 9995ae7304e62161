#pragma once

#include "data/image/decode.h"
#include "graph/batch.h"

namespace residua {

/// What becomes of an image that has another shape than the input.
enum class Fit {
  /// The image is scaled to cover the input, and the rest is cut off.
  crop,
  /// The image is scaled to lie within the input, between black borders.
  pad,
  /// Each axis is scaled on its own.
  stretch,
};

inline constexpr std::array<std::string_view, 3> fit_names{"crop", "pad", "stretch"};

/// The two types of pixel, under NumPy's names.
enum class PixelType { uint8, float32 };

inline constexpr std::array<std::string_view, 2> pixel_type_names{"uint8", "float32"};

constexpr DType dtype_of(PixelType type) {
  return type == PixelType::uint8 ? DType::u8 : DType::f32;
}

/// How an image becomes a network's input. It is saved with the weights.
struct Preprocessing {
  Index height = 224;
  Index width = 224;
  Index channels = 3;
  /// Evaluation keeps the central part, this share of the shorter side.
  double crop_ratio = 0.875;
  PixelStatistics statistics;
  Interpolation interpolation = Interpolation::bilinear;
  DecodeOptions decoding = {};
  /// If set, an odd margin around that part is halved by rounding down, as Transformers does.
  /// torchvision rounds to even.
  bool crop_rounds_down = false;
  Fit fit = Fit::crop;

  /// Also fits the decoding to the channels, and repeats the statistics for any new ones.
  void set_channels(Index count) {
    channels = count;
    decoding.band_count = is_grey_or_rgb(count) ? 0 : count;
    if (!is_grey_or_rgb(count)) decoding.type = DType::f32;
    const auto entries = static_cast<std::size_t>(PixelStatistics::entries_for(count));
    for (std::vector<double>* values : {&statistics.mean, &statistics.deviation}) {
      const std::vector<double> known = *values;
      values->resize(entries);
      for (std::size_t c = known.size(); c < entries; ++c) (*values)[c] = known[c % known.size()];
    }
  }

  [[nodiscard]] Shape batch_shape(Index size) const { return {size, height, width, channels}; }
};

}  // namespace residua
