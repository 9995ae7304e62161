#pragma once

#include <memory>
#include <string>

#include "base/files.h"

namespace residua {

/// Reads bytes in order, unpacking them if they are gzipped. Errors name `origin`.
class MaybeGzipReader {
 public:
  MaybeGzipReader(ByteView stored, std::string origin);

  /// The next `count` bytes, or fewer at the end. Memory grows with what is there, not `count`.
  [[nodiscard]] Bytes read(Index count);

 private:
  struct Inflater;

  Index inflate_into(std::uint8_t* into, Index count);

  ByteView rest_;
  std::string origin_;
  std::shared_ptr<Inflater> stream_;
  bool ended_ = false;
};

}  // namespace residua
