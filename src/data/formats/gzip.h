#pragma once

#include <memory>
#include <string>

#include "base/files.h"

namespace residua {

/// Reads bytes in order, unpacking them if they are gzipped. Errors name `origin`.
class MaybeGzipReader {
 public:
  MaybeGzipReader(ByteView stored, std::string origin);

  /// Returns the next `count` bytes, or fewer at the end. Memory grows with the data that is really
  /// there, so `count` may come from an untrusted header.
  [[nodiscard]] Bytes read(Index count);

 private:
  struct Inflater;

  Index inflate_into(std::uint8_t* into, Index count);

  ByteView rest_;
  std::string origin_;
  std::shared_ptr<Inflater> stream_;
  bool ended_ = false;
};

/// Returns the start of a file, after gunzipping it if need be.
[[nodiscard]] std::string first_bytes(const std::filesystem::path& file, Index count = 1024);

/// Returns `file` itself unless it is gzipped. Then it returns a fresh, unpacked copy in the cache,
/// or failing that in a temporary folder that is removed at exit. The copy of a damaged file ends
/// in a byte that no reader takes for a record, so that the loss is reported.
[[nodiscard]] std::filesystem::path unpacked(const std::filesystem::path& file);

}  // namespace residua
