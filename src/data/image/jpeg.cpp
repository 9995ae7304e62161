#include <array>
#include <cstdio>

// jpeglib.h needs FILE declared, and jerror.h needs jpeglib.h.
#include <jpeglib.h>

#include <jerror.h>

#include "base/error.h"
#include "data/image/decode.h"

namespace residua {
namespace {

// Unwinds through libjpeg's frames, which hold nothing that jpeg_destroy does not free.
[[noreturn]] void throw_error(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  decoder->err->format_message(decoder, message.data());
  fail_data("damaged or unsupported JPEG ({})", message.data());
}

// For these libjpeg only warns, and makes up the missing pixels.
void reject_lost_pixels(j_common_ptr decoder, int /*level*/) {
  const int code = decoder->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER) throw_error(decoder);
}

struct Decoder {
  Decoder() {
    state.err = jpeg_std_error(&errors);
    errors.error_exit = throw_error;
    errors.emit_message = reject_lost_pixels;
    jpeg_create_decompress(&state);
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&state); }

  jpeg_error_mgr errors{};
  jpeg_decompress_struct state{};
};

/// JPEG stores inks inverted, after Adobe's example: 255 means none.
Image inks_to_rgb(const Image& inks) {
  Image rgb = blank_image(inks.height, inks.width, 3);
  for (Index pixel = 0; pixel < inks.height * inks.width; ++pixel) {
    const std::uint8_t* ink = &inks.pixels[4 * pixel];
    for (Index c = 0; c < 3; ++c) {
      rgb.pixels[3 * pixel + c] = static_cast<std::uint8_t>((ink[c] * ink[3] + 127) / 255);
    }
  }
  return rgb;
}

}  // namespace

Image decode_jpeg(ByteView encoded) {
  Decoder decoder;
  jpeg_decompress_struct& state = decoder.state;
  jpeg_mem_src(&state, encoded.data(), encoded.size());
  jpeg_read_header(&state, TRUE);
  if (state.data_precision != 8) fail_data("{}-bit JPEG is not supported", state.data_precision);
  if (state.num_components == 2 || state.num_components > 4) {
    fail_data("JPEG with {} channels is not supported", state.num_components);
  }
  Image image = blank_image(state.image_height, state.image_width, state.num_components);
  jpeg_start_decompress(&state);
  while (state.output_scanline < state.output_height) {
    JSAMPROW row = &image.pixels[state.output_scanline * image.width * image.channels];
    jpeg_read_scanlines(&state, &row, 1);
  }
  if (image.channels == 4) return inks_to_rgb(image);
  return image;
}

}  // namespace residua
