#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace residua {

/// Computes CRC-32C. To continue over a further piece, pass the result so far.
[[nodiscard]] std::uint32_t crc32c(std::string_view bytes, std::uint32_t so_far = 0);

/// Computes FNV-1a, which unlike std::hash is the same in every build.
[[nodiscard]] std::uint64_t fingerprint(std::string_view bytes);

/// These return a file's digest in hexadecimal. sha1_of() hashes `prefix` before the file.
[[nodiscard]] std::string sha256_of(const std::filesystem::path& file);
[[nodiscard]] std::string sha1_of(const std::filesystem::path& file, std::string_view prefix = "");

}  // namespace residua
