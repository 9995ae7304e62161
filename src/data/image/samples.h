// Turns a file's samples, of any depth and in any number of bands, into pixels. What is lost on the
// way is noted in the image, so that a survey can warn of it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "data/image/decode.h"

namespace residua {

/// Stored values and intensity ranges lie within plus and minus this.
inline constexpr double max_intensity = 1e30;

/// Maps samples linearly to the levels from 0 to 255. NaN is black.
class Levels {
 public:
  explicit Levels(const IntensityRange& range)
      : low_(range[0]), gain_(255 / (range[1] - range[0])) {}

  [[nodiscard]] std::uint8_t rounded(double sample) const {
    const double level = (sample - low_) * gain_ + 0.5;
    return level > 0 ? static_cast<std::uint8_t>(std::min(level, 255.0)) : 0;
  }
  [[nodiscard]] float exact(double sample) const {
    const double level = (sample - low_) * gain_;
    return level > 0 ? static_cast<float>(std::min(level, 255.0)) : 0;
  }

 private:
  double low_;
  double gain_;
};

/// Tells whether the first of an array's three axes holds an image's bands, rather than the last.
[[nodiscard]] bool has_bands_first(const std::array<Index, 3>& shape);

/// Builds an image from the bands that the options choose.
class SampleReducer {
 public:
  SampleReducer(const SampleLayout& layout, const DecodeOptions& options);

  /// Returns the file's band, from 0, for each channel that put() expects.
  [[nodiscard]] const std::vector<Index>& bands() const { return bands_; }

  void put(Index pixel, Index channel, double sample) {
    Channel& state = channels_[channel];
    const Index at = pixel * image_.channels + channel;
    if (image_.type == DType::u8) {
      image_.pixels[at] = state.levels.rounded(sample);
    } else {
      const float level = state.levels.exact(sample);
      std::memcpy(&image_.pixels[at * sizeof level], &level, sizeof level);
    }
    if (keeping_interval_ == 0 || !(std::abs(sample) <= max_intensity)) return;
    state.values.least = std::min(state.values.least, sample);
    state.values.most = std::max(state.values.most, sample);
    if (--state.until_kept > 0) return;
    state.values.some.push_back(sample);
    state.until_kept = keeping_interval_;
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
  struct Channel {
    Levels levels;
    StoredValues values = {};
    Index until_kept = 1;
  };

  std::vector<Index> bands_;
  /// This many of the channels are not alpha.
  Index colours_;
  Background background_;
  std::vector<Channel> channels_;
  Image image_;
  /// One sample in so many is kept, or none if this is 0.
  Index keeping_interval_ = 0;
};

/// Applies the options to a file's eight-bit pixels. A second or fourth channel is alpha.
[[nodiscard]] Image adjusted(Image image, const DecodeOptions& options);

}  // namespace residua
