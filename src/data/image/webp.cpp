#include <webp/decode.h>

#include "base/binary.h"
#include "base/error.h"
#include "data/image/orientation.h"
#include "data/image/samples.h"

namespace residua {
namespace {

std::string_view exif_chunk(std::string_view file) {
  for (std::size_t at = 12; at + 8 <= file.size();) {
    const std::size_t length = number_at<std::uint32_t>(file, at + 4);
    if (file.substr(at, 4) == "EXIF") return file.substr(at + 8, length);
    at += 8 + length + length % 2;
  }
  return {};
}

}  // namespace

Image decode_webp(ByteView encoded, const DecodeOptions& options) {
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(encoded.data(), encoded.size(), &features) != VP8_STATUS_OK) {
    fail_data("damaged WebP (the header is wrong)");
  }
  if (features.has_animation != 0) fail_data("an animated WebP has several pages, not one image");
  Image image = blank_image(features.height, features.width, features.has_alpha != 0 ? 4 : 3);
  const auto decode = features.has_alpha != 0 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode(encoded.data(), encoded.size(), image.pixels.data(), image.pixels.size(),
             static_cast<int>(image.channels * image.width)) == nullptr) {
    fail_data("damaged WebP (the pixels are wrong or cut short)");
  }
  return oriented(adjusted(std::move(image), options),
                  options.exif ? orientation_in(exif_chunk(as_text(encoded))) : Orientation{});
}

}  // namespace residua
