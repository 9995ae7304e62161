#include <gif_lib.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "data/image/samples.h"

namespace residua {
namespace {

class GifFile {
 public:
  explicit GifFile(ByteView encoded) : rest_(encoded) {
    const auto read = [](GifFileType* file, GifByteType* into, int count) {
      ByteView& rest = *static_cast<ByteView*>(file->UserData);
      const std::size_t copied = std::min<std::size_t>(count, rest.size());
      std::copy_n(rest.begin(), copied, into);
      rest = rest.subspan(copied);
      return static_cast<int>(copied);
    };
    int error = 0;
    file_.reset(DGifOpen(&rest_, read, &error));
    if (!file_) fail_damaged(error);
  }

  GifFile(const GifFile&) = delete;
  GifFile& operator=(const GifFile&) = delete;

  /// Reads up to the first frame's pixels, and returns the index of its transparent colour.
  [[nodiscard]] int seek_frame() const {
    GraphicsControlBlock control{};
    control.TransparentColor = NO_TRANSPARENT_COLOR;
    for (GifRecordType record{}; record != IMAGE_DESC_RECORD_TYPE;) {
      check(DGifGetRecordType(get(), &record));
      if (record == TERMINATE_RECORD_TYPE) fail_damaged(D_GIF_ERR_NO_IMAG_DSCR);
      if (record != EXTENSION_RECORD_TYPE) continue;
      int code = 0;
      GifByteType* block = nullptr;
      check(DGifGetExtension(get(), &code, &block));
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr)
        DGifExtensionToGCB(block[0], block + 1, &control);
      while (block != nullptr) check(DGifGetExtensionNext(get(), &block));
    }
    check(DGifGetImageDesc(get()));
    return control.TransparentColor;
  }

  [[nodiscard]] GifFileType* get() const { return file_.get(); }
  void check(int status) const {
    if (status != GIF_OK) fail_damaged(file_->Error);
  }

  [[noreturn]] static void fail_damaged(int error) {
    const char* cause = GifErrorString(error);
    fail_data("damaged GIF ({})", cause != nullptr ? cause : "its parts do not fit together");
  }

 private:
  static void close(GifFileType* file) { DGifCloseFile(file, nullptr); }

  ByteView rest_;
  std::unique_ptr<GifFileType, decltype(&close)> file_{nullptr, close};
};

/// Returns a frame's rows in the order in which they are stored.
std::vector<Index> stored_rows(const GifImageDesc& frame) {
  using Passes = std::vector<std::pair<Index, Index>>;
  std::vector<Index> rows;
  for (const auto& [first, step] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (Index row = first; row < frame.Height; row += step) rows.push_back(row);
  }
  return rows;
}

}  // namespace

Image decode_gif(ByteView encoded, const DecodeOptions& options) {
  GifFile file(encoded);
  const int transparent = file.seek_frame();
  const GifFileType& screen = *file.get();
  const GifImageDesc& frame = screen.Image;
  const ColorMapObject* palette = frame.ColorMap != nullptr ? frame.ColorMap : screen.SColorMap;
  if (palette == nullptr) GifFile::fail_damaged(D_GIF_ERR_NO_COLOR_MAP);
  check_image_size(frame.Height, frame.Width);
  Image indices = blank_image(std::max(screen.SHeight, frame.Top + frame.Height),
                              std::max(screen.SWidth, frame.Left + frame.Width), 1);
  std::ranges::fill(indices.pixels, std::max(transparent, 0));
  for (const Index row : stored_rows(frame))
    file.check(
        DGifGetLine(file.get(), indices.canvas().at(frame.Top + row, frame.Left), frame.Width));

  Image image = blank_image(indices.height, indices.width, 4);
  auto into = image.pixels.begin();
  for (const int index : indices.pixels) {
    const GifColorType colour =
        index < palette->ColorCount ? palette->Colors[index] : GifColorType{};
    const std::uint8_t opacity = index == transparent ? 0 : 255;
    into = std::ranges::copy(std::array{colour.Red, colour.Green, colour.Blue, opacity}, into).out;
  }
  return adjusted(std::move(image), options);
}

}  // namespace residua
