#pragma once

#include "data/image/levels.h"

namespace residua {

struct DecodeOptions {
  /// Turn an image upright as its EXIF or TIFF orientation says.
  bool exif = true;
  /// By default, the whole range of the file's sample type; for floats, 0 to 1.
  std::optional<IntensityRange> intensity_range = {};
};

enum class Encoding { jpeg, png, webp, bmp, tiff, other };

[[nodiscard]] Encoding encoding_of(ByteView encoded);

/// Recognises the format by content, and drops alpha. The data error that it throws gives the
/// cause alone, for the caller to say where the bytes came from.
[[nodiscard]] Image decode_image(ByteView encoded, const DecodeOptions& options = {});

[[nodiscard]] Image decode_jpeg(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_png(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_webp(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_bmp(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_tiff(ByteView encoded, const DecodeOptions& options);

}  // namespace residua
