#pragma once

#include <memory>

#include "data/image/decode.h"
#include "data/image/orientation.h"

namespace residua {

/// A JPEG whose header has been read, and which can be decoded once. It must not outlive `encoded`.
class JpegReader {
 public:
  JpegReader(ByteView encoded, const DecodeOptions& options);
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader();

  // These give the size as stored, before the orientation is applied.
  [[nodiscard]] Index height() const;
  [[nodiscard]] Index width() const;
  [[nodiscard]] Orientation orientation() const { return orientation_; }
  /// Tells whether the image is eight-bit, lossy, not CMYK, and has its end marker.
  [[nodiscard]] bool ordinary() const;

  /// Decodes the whole image, and turns it upright.
  [[nodiscard]] Image decode();
  /// Decodes only the stored pixels that `crop` needs for a `height` x `width` result, scaled down
  /// by 2, 4 or 8 if they stay at least that large. Updates `crop` to refer to the returned image.
  /// The JPEG must be ordinary().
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
