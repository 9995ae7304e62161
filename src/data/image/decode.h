#pragma once

#include <array>
#include <optional>

#include "data/image/image.h"

namespace residua {

/// What shows through transparent pixels. With `none`, alpha is dropped, as torchvision drops it.
enum class Background { none, white, black };
inline constexpr std::array<std::string_view, 3> background_names{"none", "white", "black"};

struct DecodeOptions {
  /// If set, an image is turned upright as its EXIF or TIFF orientation says.
  bool exif = true;
  /// There is one for all channels, or one for each. Without any, it is the whole range of the
  /// file's sample type, or 0 to 1 for floats. Values beyond are clipped, and NaN is black.
  std::vector<IntensityRange> ranges = {};
  /// The file's bands, counted from 1, that become the channels.
  std::vector<Index> bands = {};
  Background background = Background::none;
  DType type = DType::u8;
  /// Unless `bands` picks some, a file must have this many, and all are kept. With 0, it is read as
  /// grey or RGB.
  Index band_count = 0;

  [[nodiscard]] bool picks_bands() const { return !bands.empty(); }
  [[nodiscard]] bool changes_pixels() const {
    return !ranges.empty() || picks_bands() || background != Background::none || type != DType::u8;
  }
};

/// Any intact image can be decoded this way, however many bands it has.
[[nodiscard]] inline DecodeOptions first_band_only() { return {.bands = {1}}; }

enum class Encoding { jpeg, png, webp, bmp, tiff, gif, pnm, npy, other };

[[nodiscard]] Encoding encoding_of(ByteView encoded);
/// Names a format that Residua knows by its signature but cannot decode.
[[nodiscard]] std::optional<std::string_view> unsupported_encoding_of(ByteView encoded);

inline constexpr const char* dicom_conversion =
    "Convert each file to a 16-bit PNG, as with dcmtk's dcmj2pnm +on2 +Wm IN.dcm OUT.png.";

/// Recognises the format by content. Its data errors name no file, because only the caller knows
/// where the bytes came from.
[[nodiscard]] Image decode_image(ByteView encoded, const DecodeOptions& options = {});

[[nodiscard]] Image decode_jpeg(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_png(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_webp(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_bmp(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_tiff(ByteView encoded, const DecodeOptions& options);
/// Takes the first frame of an animation, as Pillow does.
[[nodiscard]] Image decode_gif(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_pnm(ByteView encoded, const DecodeOptions& options);
[[nodiscard]] Image decode_npy(ByteView encoded, const DecodeOptions& options);

}  // namespace residua
