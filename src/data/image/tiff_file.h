#pragma once

#include <tiffio.h>

#include <memory>
#include <string>

#include "base/files.h"

namespace residua {

/// libtiff's view of bytes in memory, with its messages kept off standard error.
class TiffFile {
 public:
  explicit TiffFile(ByteView encoded);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  [[nodiscard]] TIFF* get() const { return file_.get(); }

  template <class T>
  [[nodiscard]] T field(std::uint32_t tag, T otherwise = {}) const {
    TIFFGetField(get(), tag, &otherwise);
    return otherwise;
  }

  /// Throws a data error with libtiff's first complaint.
  [[noreturn]] void fail_damaged() const;

 private:
  ByteView encoded_;
  toff_t position_ = 0;
  std::string complaint_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> file_{nullptr, TIFFClose};
};

}  // namespace residua
