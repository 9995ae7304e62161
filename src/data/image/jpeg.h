#pragma once

#include <memory>

#include "data/image/decode.h"
#include "data/image/orientation.h"

namespace residua {

/// A JPEG whose header has been read, and which can be decoded once. It refers to `encoded`.
class JpegReader {
 public:
  JpegReader(ByteView encoded, const DecodeOptions& options);
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader();

  // As stored, before the orientation.
  [[nodiscard]] Index height() const;
  [[nodiscard]] Index width() const;
  [[nodiscard]] Orientation orientation() const { return orientation_; }
  /// Grey or colour of eight bits, and not cut short as far as its end tells.
  [[nodiscard]] bool ordinary() const;

  /// Upright.
  [[nodiscard]] Image decode();
  /// Of an ordinary one, the stored pixels that `crop` needs for a `height` x `width` result,
  /// reduced by up to eight while they stay as large as that. `crop` then refers to them.
  [[nodiscard]] Image decode_part(Crop& crop, Index height, Index width);

 private:
  struct State;

  [[nodiscard]] Image read_rows(Index count);
  [[nodiscard]] Image read_twelve_bit_rows();

  ByteView encoded_;
  DecodeOptions options_;
  std::unique_ptr<State> state_;
  Orientation orientation_;
};

}  // namespace residua
