#include <png.h>

#include <algorithm>

#include <utility>

#include "base/error.h"
#include "data/image/orientation.h"
#include "data/image/samples.h"

namespace residua {
namespace {

// The exception unwinds through libpng's frames, which hold nothing that png_destroy_read_struct
// does not free.
[[noreturn]] void throw_error(png_structp /*decoder*/, png_const_charp message) {
  fail_data("damaged PNG ({})", message);
}

void read_bytes(png_structp decoder, png_bytep into, std::size_t count) {
  ByteView& rest = *static_cast<ByteView*>(png_get_io_ptr(decoder));
  if (count > rest.size()) throw_error(decoder, "the file is cut short");
  std::copy_n(rest.begin(), count, into);
  rest = rest.subspan(count);
}

struct Decoder {
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { png_destroy_read_struct(&state, &header, nullptr); }

  png_structp state = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_error,
                                             [](png_structp, png_const_charp) {});
  png_infop header = png_create_info_struct(state);
};

/// Reduces the big-endian 16-bit samples in `wide.pixels` to eight bits.
Image narrowed(const Image& wide, const DecodeOptions& options) {
  SampleReducer reducer(
      {wide.height, wide.width, wide.channels, wide.channels % 2 == 0, {0, 65535}}, options);
  reducer.put_all([&](Index pixel, Index band) {
    const std::uint8_t* sample = &wide.pixels[2 * (pixel * wide.channels + band)];
    return 256 * sample[0] + sample[1];
  });
  return reducer.finish();
}

}  // namespace

Image decode_png(ByteView encoded, const DecodeOptions& options) {
  const Decoder decoder;
  require(decoder.header != nullptr, "libpng starts");
  png_set_read_fn(decoder.state, &encoded, read_bytes);
  png_read_info(decoder.state, decoder.header);
  const bool deep = png_get_bit_depth(decoder.state, decoder.header) == 16;
  const Index height = png_get_image_height(decoder.state, decoder.header);
  const Index width = png_get_image_width(decoder.state, decoder.header);
  check_image_size(height, width);
  png_set_expand(decoder.state);
  const int passes = png_set_interlace_handling(decoder.state);
  png_read_update_info(decoder.state, decoder.header);
  Image image = blank_image(height, width, png_get_channels(decoder.state, decoder.header));
  if (deep) image.pixels.resize(2 * image.pixels.size());
  const Index row_bytes = std::ssize(image.pixels) / image.height;
  require(std::cmp_equal(png_get_rowbytes(decoder.state, decoder.header), row_bytes),
          "libpng delivers whole bytes");
  for (int pass = 0; pass < passes; ++pass) {
    for (Index row = 0; row < image.height; ++row) {
      png_read_row(decoder.state, &image.pixels[row * row_bytes], nullptr);
    }
  }
  image = deep ? narrowed(image, options) : adjusted(std::move(image), options);
  png_uint_32 exif_size = 0;
  png_bytep exif = nullptr;
  if (options.exif) png_get_eXIf_1(decoder.state, decoder.header, &exif_size, &exif);
  return oriented(std::move(image), orientation_in(as_text({exif, exif_size})));
}

}  // namespace residua
