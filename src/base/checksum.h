#pragma once

#include <cstdint>
#include <string_view>

namespace residua {

/// Computes CRC-32C. To continue over a further piece, pass the result so far.
[[nodiscard]] std::uint32_t crc32c(std::string_view bytes, std::uint32_t so_far = 0);

/// Computes FNV-1a, which unlike std::hash is the same in every build.
[[nodiscard]] std::uint64_t fingerprint(std::string_view bytes);

}  // namespace residua
