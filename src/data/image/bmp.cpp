// Decodes Windows and OS/2 bitmaps: palettes, run-length encoding, and 16, 24 and 32 bits with any
// masks. Offsets count from the start of the file, whose 14-byte file header precedes the
// BITMAPINFOHEADER, or OS/2's 12-byte BITMAPCOREHEADER.
#include <algorithm>
#include <bit>

#include "base/binary.h"
#include "base/error.h"
#include "data/image/samples.h"

namespace residua {
namespace {

enum Compression : std::uint32_t { plain = 0, runs8 = 1, runs4 = 2, masks = 3, alpha_masks = 6 };

[[noreturn]] void fail_cut_short() { fail_data("damaged BMP (the file is cut short)"); }

class Bitmap {
 public:
  explicit Bitmap(std::string_view file) : file_(file), header_bytes_(field<std::uint32_t>(14)) {
    if (header_bytes_ < 12 || 14 + header_bytes_ > std::ssize(file)) fail_cut_short();
    const Index height = has_core_header() ? field<std::uint16_t>(20) : field<std::int32_t>(22);
    top_down_ = height < 0;
    height_ = std::abs(height);
    width_ = has_core_header() ? field<std::uint16_t>(18) : field<std::int32_t>(18);
    bits_ = field<std::uint16_t>(has_core_header() ? 24 : 28);
    if (header_bytes_ >= 20) compression_ = field<std::uint32_t>(30);
    check_image_size(height_, width_);
    data_ = file.substr(std::min<std::size_t>(field<std::uint32_t>(10), file.size()));
  }

  [[nodiscard]] Image decode() const {
    if ((compression_ == runs8 && bits_ == 8) || (compression_ == runs4 && bits_ == 4)) {
      return with_palette(expand_runs());
    }
    const bool masked = compression_ == masks || compression_ == alpha_masks;
    const bool indexed = bits_ == 1 || bits_ == 2 || bits_ == 4 || bits_ == 8;
    const bool direct = bits_ == 16 || bits_ == 24 || bits_ == 32;
    if (compression_ == plain ? !indexed && !direct : !masked || !direct) {
      fail_data("BMP with {} bits a pixel and compression {} is not supported", bits_,
                compression_);
    }
    if ((height_ - 1) * row_bytes() + divide_up(width_ * bits_, 8) > std::ssize(data_)) {
      fail_cut_short();
    }
    return indexed ? with_palette(unpack_indexes()) : unpack_colours(masked);
  }

 private:
  template <class T>
  [[nodiscard]] T field(Index offset) const {
    return number_at<T>(file_, offset);
  }
  [[nodiscard]] bool has_core_header() const { return header_bytes_ == 12; }
  [[nodiscard]] Index row_bytes() const { return 4 * divide_up(width_ * bits_, 32); }
  [[nodiscard]] Index upright(Index row) const { return top_down_ ? row : height_ - 1 - row; }

  /// Returns the `position`-th palette index in the bytes that start at `offset`.
  [[nodiscard]] std::uint8_t index_at(Index offset, Index position) const {
    const Index bit = position * bits_;
    if (offset + bit / 8 >= std::ssize(data_)) fail_cut_short();
    const int byte = as_byte_view(data_)[offset + bit / 8];
    return static_cast<std::uint8_t>((byte >> (8 - bits_ - bit % 8)) & ((1 << bits_) - 1));
  }

  [[nodiscard]] Image unpack_indexes() const {
    Image image = blank_image(height_, width_, 1);
    for (Index y = 0; y < height_; ++y) {
      std::uint8_t* row = image.canvas().at(upright(y), 0);
      for (Index x = 0; x < width_; ++x) row[x] = index_at(y * row_bytes(), x);
    }
    return image;
  }

  [[nodiscard]] Image expand_runs() const {
    Image image = blank_image(height_, width_, 1);
    const ByteView codes = as_byte_view(data_);
    Index at = 0;
    const auto next = [&]() -> Index {
      if (at >= std::ssize(codes)) fail_cut_short();
      return codes[at++];
    };
    Index x = 0;
    Index y = 0;
    const auto put = [&](std::uint8_t index) {
      if (x < width_) *image.canvas().at(upright(y), x++) = index;
    };
    enum Escape : Index { end_of_row, end_of_image, jump };
    while (y < height_) {
      const Index repeats = next();
      const Index code = next();
      if (repeats > 0) {
        for (Index i = 0; i < repeats; ++i) put(index_at(at - 1, i % (8 / bits_)));
      } else if (code == end_of_row) {
        x = 0;
        ++y;
      } else if (code == end_of_image) {
        break;
      } else if (code == jump) {
        x += next();
        y += next();
      } else {
        for (Index i = 0; i < code; ++i) put(index_at(at, i));
        at += 2 * divide_up(code * bits_, 16);
      }
    }
    return image;
  }

  /// A palette of greys, which is how cameras and microscopes write grey, gives a grey image.
  [[nodiscard]] Image with_palette(const Image& indexes) const {
    const Index declared = header_bytes_ >= 36 ? field<std::uint32_t>(46) : 0;  // biClrUsed
    const Index count = std::min(declared > 0 ? declared : 256, Index{1} << bits_);
    std::array<std::array<std::uint8_t, 3>, 256> palette{};
    bool grey = true;
    for (Index i = 0; i < count; ++i) {
      const Index entry = 14 + header_bytes_ + i * (has_core_header() ? 3 : 4);
      for (Index c = 0; c < 3; ++c) palette[i][c] = field<std::uint8_t>(entry + 2 - c);
      grey = grey && palette[i][0] == palette[i][1] && palette[i][1] == palette[i][2];
    }
    Image image = blank_image(height_, width_, grey ? 1 : 3);
    for (Index i = 0; i < height_ * width_; ++i) {
      std::copy_n(palette[indexes.pixels[i]].begin(), image.channels,
                  &image.pixels[i * image.channels]);
    }
    return image;
  }

  [[nodiscard]] Image unpack_colours(bool masked) const {
    using Masks = std::array<std::uint32_t, 3>;
    Masks channel_masks = bits_ == 16 ? Masks{0x7c00, 0x3e0, 0x1f} : Masks{0xff0000, 0xff00, 0xff};
    if (masked) channel_masks = field<Masks>(54);  // The masks follow a 40-byte header.
    if (std::ranges::count(channel_masks, 0U) > 0) fail_data("damaged BMP (a colour has no bits)");
    Image image = blank_image(height_, width_, 3);
    for (Index y = 0; y < height_; ++y) {
      std::uint8_t* value = image.canvas().at(upright(y), 0);
      for (Index x = 0; x < width_; ++x) {
        const auto pixel =
            number_at<std::uint32_t>(data_.substr(y * row_bytes() + x * bits_ / 8, bits_ / 8));
        for (const std::uint32_t mask : channel_masks) {
          const int shift = std::countr_zero(mask);
          const std::uint64_t level = (pixel & mask) >> shift;
          const std::uint64_t white = mask >> shift;
          *value++ = static_cast<std::uint8_t>(white == 255 ? level : level * 255 / white);
        }
      }
    }
    return image;
  }

  std::string_view file_;
  std::string_view data_;
  Index header_bytes_;
  Index height_ = 0;
  Index width_ = 0;
  Index bits_ = 0;
  std::uint32_t compression_ = plain;
  bool top_down_ = false;
};

}  // namespace

Image decode_bmp(ByteView encoded, const DecodeOptions& options) {
  return adjusted(Bitmap(as_text(encoded)).decode(), options);
}

}  // namespace residua
