// Reduces a file's samples, of any depth and in any number of bands, to eight-bit grey or RGB. What
// is lost on the way is noted in the image, so that a survey can warn of it.
#pragma once

#include <algorithm>
#include <limits>

#include "data/image/decode.h"

namespace residua {

/// Maps samples linearly to eight bits.
class Levels {
 public:
  explicit Levels(const IntensityRange& range)
      : low_(range[0]), gain_(255 / (range[1] - range[0])) {}

  std::uint8_t operator()(double sample) const {
    const double level = (sample - low_) * gain_ + 0.5;
    return level > 0 ? static_cast<std::uint8_t>(std::min(level, 255.0)) : 0;  // NaN is black.
  }

 private:
  double low_;
  double gain_;
};

/// How a file stores its pixels.
struct SampleLayout {
  Index height = 0;
  Index width = 0;
  Index bands = 1;
  /// The last band is marked as alpha.
  bool has_alpha = false;
  /// The whole range of the samples' type.
  IntensityRange range = {0, 255};
  bool is_float = false;

  [[nodiscard]] bool is_deep() const { return range[1] - range[0] > 255 || is_float; }
};

/// Builds an image from the bands that the options choose.
class SampleReducer {
 public:
  SampleReducer(const SampleLayout& layout, const DecodeOptions& options);

  /// Returns the file's band, from 0, for each channel that put() expects.
  [[nodiscard]] const std::vector<Index>& bands() const { return bands_; }

  void put(Index pixel, Index channel, double sample) {
    std::uint8_t& level = image_.pixels[pixel * image_.channels + channel];
    if (channel == colours_) {
      level = opacity_(sample);
      return;
    }
    level = levels_(sample);
    peak_ = std::max(peak_, sample);
    if (--until_kept_ == 0) keep(sample);
  }

  /// Puts all pixels. `sample(pixel, band)` returns one stored value.
  template <class Sample>
  void put_all(const Sample& sample) {
    for (Index pixel = 0; pixel < image_.height * image_.width; ++pixel) {
      for (Index c = 0; c < image_.channels; ++c) put(pixel, c, sample(pixel, bands_[c]));
    }
  }

  [[nodiscard]] Image finish();

 private:
  void keep(double sample);

  std::vector<Index> bands_;
  Index colours_;
  Background background_;
  Levels levels_;
  Levels opacity_;
  Image image_;
  double peak_ = std::numeric_limits<double>::lowest();
  /// One sample in so many is kept, or none if this is 0.
  Index keeping_interval_ = 0;
  Index until_kept_ = 0;
};

/// Applies the options to a file's eight-bit pixels. A second or fourth channel is alpha.
[[nodiscard]] Image adjusted(Image image, const DecodeOptions& options);

}  // namespace residua
