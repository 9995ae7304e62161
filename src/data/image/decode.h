#pragma once

#include <array>
#include <optional>

#include "data/image/image.h"

namespace residua {

/// The stored values that become black and white.
using IntensityRange = std::array<double, 2>;

/// What shows through transparent pixels. With `none`, alpha is dropped, as torchvision drops it.
enum class Background { none, white, black };
inline constexpr std::array<std::string_view, 3> background_names{"none", "white", "black"};

struct DecodeOptions {
  /// If set, an image is turned upright as its EXIF or TIFF orientation says.
  bool exif = true;
  /// The default is the whole range of the file's sample type, or 0 to 1 for floats.
  std::optional<IntensityRange> intensity_range = {};
  /// The file's bands, counted from 1, that become grey or red, green and blue. Zeros fill the
  /// rest.
  std::array<Index, 3> bands = {};
  Background background = Background::none;

  [[nodiscard]] bool picks_bands() const { return bands[0] > 0; }
  [[nodiscard]] bool changes_pixels() const {
    return intensity_range || picks_bands() || background != Background::none;
  }
};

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
