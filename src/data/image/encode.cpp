#include "data/image/encode.h"

#include <png.h>

#include <cstdio>
#include <cstdlib>

// jpeglib.h needs FILE declared.
#include <jpeglib.h>

#include "base/error.h"

namespace residua {
namespace {

struct JpegEncoder : jpeg_compress_struct {
  JpegEncoder() : jpeg_compress_struct{} {
    err = jpeg_std_error(&errors);
    errors.error_exit = [](j_common_ptr /*encoder*/) {
      fail("libjpeg could not encode an image.");
    };
    jpeg_create_compress(this);
    jpeg_mem_dest(this, &bytes, &size);
  }
  JpegEncoder(const JpegEncoder&) = delete;
  JpegEncoder& operator=(const JpegEncoder&) = delete;
  ~JpegEncoder() {
    dest->term_destination(this);  // Only now is `bytes` sure to be the current buffer.
    std::free(bytes);
    jpeg_destroy_compress(this);
  }

  jpeg_error_mgr errors{};
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
};

}  // namespace

std::string encode_png(const Image& image) {
  require(image.type == DType::u8, "only eight-bit pixels are encoded");
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.height = static_cast<png_uint_32>(image.height);
  png.width = static_cast<png_uint_32>(image.width);
  png.format = image.channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  std::string encoded(2 * image.pixels.size() + image.height + 1024, '\0');
  png_alloc_size_t size = encoded.size();
  if (png_image_write_to_memory(&png, encoded.data(), &size, 0, image.pixels.data(), 0, nullptr) ==
      0) {
    fail("libpng could not encode an image: {}.", static_cast<const char*>(png.message));
  }
  return encoded.substr(0, size);
}

std::string encode_jpeg(const Image& image, int quality) {
  require(image.type == DType::u8, "only eight-bit pixels are encoded");
  JpegEncoder encoder;
  encoder.image_height = static_cast<JDIMENSION>(image.height);
  encoder.image_width = static_cast<JDIMENSION>(image.width);
  encoder.input_components = static_cast<int>(image.channels);
  encoder.in_color_space = image.channels == 3 ? JCS_RGB : JCS_GRAYSCALE;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, quality, TRUE);
  jpeg_start_compress(&encoder, TRUE);
  for (Index y = 0; y < image.height; ++y) {
    auto* row = const_cast<std::uint8_t*>(image.at(y, 0));  // libjpeg only reads it.
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  return std::string(as_text({encoder.bytes, encoder.size}));
}

}  // namespace residua
