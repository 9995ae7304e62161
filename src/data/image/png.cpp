#include <png.h>

#include <algorithm>

#include "base/error.h"
#include "data/image/decode.h"

namespace residua {
namespace {

// Unwinds through libpng's frames, which hold nothing that png_destroy_read_struct does not free.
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

}  // namespace

Image decode_png(ByteView encoded) {
  const Decoder decoder;
  require(decoder.header != nullptr, "libpng starts");
  png_set_read_fn(decoder.state, &encoded, read_bytes);
  png_read_info(decoder.state, decoder.header);
  const bool colour =
      (png_get_color_type(decoder.state, decoder.header) & PNG_COLOR_MASK_COLOR) != 0;
  Image image = blank_image(png_get_image_height(decoder.state, decoder.header),
                            png_get_image_width(decoder.state, decoder.header), colour ? 3 : 1);
  png_set_expand(decoder.state);
  png_set_scale_16(decoder.state);
  png_set_strip_alpha(decoder.state);
  const int passes = png_set_interlace_handling(decoder.state);
  png_read_update_info(decoder.state, decoder.header);
  const Index row_bytes = image.width * image.channels;
  require(std::cmp_equal(png_get_rowbytes(decoder.state, decoder.header), row_bytes),
          "libpng delivers 8-bit grey or RGB");
  for (int pass = 0; pass < passes; ++pass) {
    for (Index row = 0; row < image.height; ++row) {
      png_read_row(decoder.state, &image.pixels[row * row_bytes], nullptr);
    }
  }
  return image;
}

}  // namespace residua
