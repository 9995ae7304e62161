// Reads zip archives in place, ZIP64 included. A member is described by plain numbers, so that a
// listing can be cached and any number of threads can extract from one open file.
#pragma once

#include <functional>
#include <string>

#include "base/files.h"

namespace residua {

inline constexpr std::string_view zip_signature = "PK\x03\x04";

struct ZipMember {
  /// This is where the member's local header begins.
  Index offset = 0;
  Index packed_bytes = 0;
  Index bytes = 0;
  std::uint32_t crc = 0;
  std::uint16_t method = 0;
  std::uint16_t flags = 0;
};

/// Visits the files that the central directory lists. Its data errors name the archive.
void walk_zip(const InputFile& archive,
              const std::function<void(std::string_view name, const ZipMember&)>& visit);

/// Extracts a member and verifies its checksum. One that is longer than `max_bytes`, or expands
/// like a zip bomb, is refused before it takes memory. Its data errors name no file.
[[nodiscard]] Bytes extract_zip_member(const InputFile& archive, const ZipMember& member,
                                       Index max_bytes);

}  // namespace residua
