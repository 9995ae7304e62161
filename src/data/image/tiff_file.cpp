#include "data/image/tiff_file.h"

#include <array>
#include <cstdio>

#include "base/error.h"
#include "data/image/image.h"

namespace residua {
namespace {

int keep_first(TIFF* /*file*/, void* kept, const char* /*module*/, const char* format,
               va_list arguments) {
  auto& complaint = *static_cast<std::string*>(kept);
  std::array<char, 200> text{};
  if (complaint.empty() && std::vsnprintf(text.data(), text.size(), format, arguments) > 0) {
    complaint = text.data();
  }
  return 1;
}

TiffFile& self(thandle_t handle) { return *static_cast<TiffFile*>(handle); }

}  // namespace

TiffFile::TiffFile(ByteView encoded) : encoded_(encoded) {
  const auto read = [](thandle_t handle, void* into, tmsize_t count) -> tmsize_t {
    TiffFile& file = self(handle);
    if (file.position_ >= file.encoded_.size()) return 0;
    const std::size_t copied =
        as_text(file.encoded_).copy(static_cast<char*>(into), count, file.position_);
    file.position_ += copied;
    return static_cast<tmsize_t>(copied);
  };
  const auto seek = [](thandle_t handle, toff_t offset, int whence) {
    TiffFile& file = self(handle);
    if (whence != SEEK_CUR) file.position_ = whence == SEEK_END ? file.encoded_.size() : 0;
    return file.position_ += offset;
  };
  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
      TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), max_image_file_bytes);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_first, &complaint_);
  TIFFOpenOptionsSetWarningHandlerExtR(
      options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
  file_.reset(TIFFClientOpenExt(
      "image", "rm", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
      [](thandle_t) { return 0; },
      [](thandle_t handle) -> toff_t { return self(handle).encoded_.size(); }, nullptr, nullptr,
      options.get()));
  if (!file_) fail_damaged();
}

void TiffFile::fail_damaged() const {
  fail_data("damaged or unsupported TIFF ({})",
            complaint_.empty() ? "its parts do not fit together" : complaint_);
}

}  // namespace residua
