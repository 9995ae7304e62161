#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "data/image/image.h"

namespace residua {

/// The stored values that become black and white.
using IntensityRange = std::array<double, 2>;

/// Maps a file's samples linearly to eight bits, and remembers the largest sample.
class Levels {
 public:
  /// `natural` is the whole range of the samples' type.
  Levels(const std::optional<IntensityRange>& wanted, const IntensityRange& natural)
      : low_(wanted.value_or(natural)[0]), gain_(255 / (wanted.value_or(natural)[1] - low_)) {}

  std::uint8_t operator()(double sample) {
    peak_ = std::max(peak_, sample);
    const double level = (sample - low_) * gain_ + 0.5;
    return level > 0 ? static_cast<std::uint8_t>(std::min(level, 255.0)) : 0;  // NaN is black.
  }

  [[nodiscard]] double peak() const { return peak_; }

 private:
  double low_;
  double gain_;
  double peak_ = std::numeric_limits<double>::lowest();
};

/// Applies an intensity range, if there is one, to an image whose file has eight bits a sample.
inline Image stretched(Image image, const std::optional<IntensityRange>& wanted) {
  if (wanted) std::ranges::transform(image.pixels, image.pixels.begin(), Levels(wanted, {}));
  return image;
}

struct DecodeOptions {
  /// If set, an image is turned upright as its EXIF or TIFF orientation says.
  bool exif = true;
  /// The default is the whole range of the file's sample type, or 0 to 1 for floats.
  std::optional<IntensityRange> intensity_range = {};
};

enum class Encoding { jpeg, png, webp, bmp, tiff, other };

[[nodiscard]] Encoding encoding_of(ByteView encoded);

/// Recognises the format by content, and drops alpha. Its data errors name no file, because only
/// the caller knows where the bytes came from.
[[nodiscard]] Image decode_image(ByteView encoded, const DecodeOptions& options = {});

[[nodiscard]] Image decode_jpeg(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_png(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_webp(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_bmp(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_tiff(ByteView encoded, const DecodeOptions& options);

}  // namespace residua
