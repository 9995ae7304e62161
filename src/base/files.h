#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "base/index.h"
#include "residua/error.h"

namespace residua {

using Bytes = std::vector<std::uint8_t>;
using ByteView = std::span<const std::uint8_t>;

[[nodiscard]] std::string_view as_text(ByteView bytes);
[[nodiscard]] ByteView as_byte_view(std::string_view text);

/// Reads a regular file, refusing one longer than `max_bytes` before it takes memory.
/// Failures are thrown as `kind`, since only the caller knows whose fault they are.
[[nodiscard]] Bytes read_file(const std::filesystem::path& path, Index max_bytes, ErrorKind kind);

/// Replaces `path` with the pieces joined. A reader sees the old file or the new, never a part;
/// on failure the old one stays. A device or pipe, which cannot be replaced, is written in place.
void write_file_atomically(const std::filesystem::path& path,
                           const std::vector<std::string_view>& pieces);

void append_to_file(const std::filesystem::path& path, std::string_view text);

/// Fails now, naming `flag`, if writing `path` would fail after the work is done.
void check_writable(const std::filesystem::path& path, std::string_view flag);

}  // namespace residua
