#pragma once

#include <filesystem>

#include "data/image/image.h"

namespace residua {

/// Recognises the format by content. Alpha is dropped and 16 bits are scaled to 8. The data error
/// that it throws gives the cause alone, for the caller to say where the bytes came from.
[[nodiscard]] Image decode_image(ByteView encoded);
[[nodiscard]] Image decode_jpeg(ByteView encoded);
[[nodiscard]] Image decode_png(ByteView encoded);

[[nodiscard]] Image read_image(const std::filesystem::path& path);

}  // namespace residua
