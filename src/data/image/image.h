#pragma once

#include <array>
#include <limits>
#include <span>
#include <vector>

#include "base/files.h"
#include "base/index.h"
#include "graph/batch.h"

namespace residua {

/// Pixels, row by row, in memory that belongs to someone else. graph/batch.h gives the two types.
struct Canvas {
  Index height = 0;
  Index width = 0;
  Index channels = 0;
  std::uint8_t* pixels = nullptr;
  DType type = DType::u8;

  [[nodiscard]] Index pixel_bytes() const { return channels * size_of(type); }
  [[nodiscard]] std::span<std::uint8_t> bytes() const {
    return {pixels, static_cast<std::size_t>(height * width * pixel_bytes())};
  }
  /// `Sample` must be the canvas's type.
  template <class Sample>
  [[nodiscard]] std::span<Sample> samples() const {
    return {reinterpret_cast<Sample*>(pixels), static_cast<std::size_t>(height * width * channels)};
  }
  [[nodiscard]] std::uint8_t* at(Index y, Index x) const {
    return pixels + (y * width + x) * pixel_bytes();
  }
};

/// The stored values that become black and white.
using IntensityRange = std::array<double, 2>;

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
  /// The bands come from several pages of a TIFF.
  bool has_pages = false;

  [[nodiscard]] bool is_deep() const { return range[1] - range[0] > 255 || is_float; }
};

/// What one channel held before it was scaled. NaN and infinities are left out.
struct StoredValues {
  /// These come from all over the image, about a thousand from each.
  std::vector<double> some = {};
  double least = std::numeric_limits<double>::max();
  double most = std::numeric_limits<double>::lowest();
};

/// What a file held that its decoded pixels may not show.
struct DecodingLosses {
  /// A file of eight-bit grey or RGB that was decoded as it is may leave this at its default.
  SampleLayout layout = {};
  /// This has an entry for each channel, unless both the file and the pixels have eight bits.
  std::vector<StoredValues> values = {};
  /// This band, counted from 1, was dropped though no option asked for it. It is 0 if none was.
  Index dropped_band = 0;
  /// Alpha was dropped, and some pixel was not opaque.
  bool transparency = false;
};

/// Pixels, row by row. graph/batch.h gives the two types.
struct Image {
  Index height = 0;
  Index width = 0;
  Index channels = 0;
  Bytes pixels;
  DType type = DType::u8;
  DecodingLosses losses = {};

  [[nodiscard]] Index pixel_bytes() const { return channels * size_of(type); }
  [[nodiscard]] Canvas canvas() { return {height, width, channels, pixels.data(), type}; }
  /// `Sample` must be the image's type.
  template <class Sample>
  [[nodiscard]] std::span<const Sample> samples() const {
    return {reinterpret_cast<const Sample*>(pixels.data()), pixels.size() / sizeof(Sample)};
  }
  [[nodiscard]] const std::uint8_t* at(Index y, Index x) const {
    return pixels.data() + (y * width + x) * pixel_bytes();
  }
};

/// Calls `visit` with the samples of a canvas or an image, as a span of their own type.
template <class Pixels, class Visit>
decltype(auto) visit_samples(const Pixels& pixels, const Visit& visit) {
  if (pixels.type == DType::u8) return visit(pixels.template samples<std::uint8_t>());
  return visit(pixels.template samples<float>());
}

inline constexpr Index max_image_pixels = Index{1} << 27;
inline constexpr Index max_image_file_bytes = Index{1} << 30;

/// Throws a data error for a size that is empty or past `max_image_pixels`.
void check_image_size(Index height, Index width);
/// Returns a black image. The size is checked before any memory is taken.
[[nodiscard]] Image blank_image(Index height, Index width, Index channels, DType type = DType::u8);
[[nodiscard]] Image copy_of(const Canvas& canvas);

constexpr int grey_of(const std::uint8_t* rgb) { return luma(rgb[0], rgb[1], rgb[2]); }
constexpr float grey_of(const float* rgb) {
  return 0.299F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2];
}

/// Converts between grey and RGB. Any other change of the channels is a data error.
[[nodiscard]] Image with_channels(Image image, Index channels);

}  // namespace residua
