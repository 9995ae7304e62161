#include "support/helpers.h"

#include <png.h>
#define ZLIB_CONST
#include <zlib.h>

#include <cstdio>
#include <cstdlib>

// It needs FILE declared.
#include <jpeglib.h>

#include "base/error.h"
#include "base/random.h"

namespace residua::testing {

ScratchFolder::ScratchFolder() {
  std::string pattern = (fs::temp_directory_path() / "residua-test-XXXXXX").string();
  require(mkdtemp(pattern.data()) != nullptr, "a scratch folder can be made");
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path ScratchFolder::write(const fs::path& name, std::string_view contents) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  fs::remove(file);
  append_to_file(file, contents);
  return file;
}

std::string ScratchFolder::read(const fs::path& name) const {
  return std::string(as_text(read_file(path_ / name, Index{1} << 30, ErrorKind::failure)));
}

std::string error_from(ErrorKind kind, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "no error was thrown";
  return "";
}

Image noise_image(Index height, Index width, Index channels, std::uint64_t seed) {
  Image image = blank_image(height, width, channels);
  Random random(seed, Purpose::checking);
  for (std::uint8_t& value : image.pixels) value = static_cast<std::uint8_t>(random.bits());
  return image;
}

std::string encode_png(const Image& image) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.height = static_cast<png_uint_32>(image.height);
  png.width = static_cast<png_uint_32>(image.width);
  png.format = image.channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  std::string encoded(2 * image.pixels.size() + 1024, '\0');
  png_alloc_size_t size = encoded.size();
  require(png_image_write_to_memory(&png, encoded.data(), &size, 0, image.pixels.data(), 0,
                                    nullptr) != 0,
          "libpng encodes");
  encoded.resize(size);
  return encoded;
}

std::string encode_jpeg(const Image& image) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct encoder{};
  encoder.err = jpeg_std_error(&errors);
  jpeg_create_compress(&encoder);
  Bytes room(4 * image.pixels.size() + 4096);
  unsigned char* start = room.data();
  unsigned long size = room.size();
  jpeg_mem_dest(&encoder, &start, &size);
  encoder.image_height = static_cast<JDIMENSION>(image.height);
  encoder.image_width = static_cast<JDIMENSION>(image.width);
  encoder.input_components = static_cast<int>(image.channels);
  encoder.in_color_space = image.channels == 3 ? JCS_RGB : JCS_GRAYSCALE;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, 100, TRUE);
  jpeg_start_compress(&encoder, TRUE);
  Bytes pixels = image.pixels;
  for (Index y = 0; y < image.height; ++y) {
    JSAMPROW row = &pixels[y * image.width * image.channels];
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  jpeg_destroy_compress(&encoder);
  return std::string(as_text({start, size}));
}

std::string encode_idx(const std::vector<std::uint32_t>& dimensions, std::string_view values) {
  std::string encoded{0, 0, 8, static_cast<char>(dimensions.size())};
  for (const std::uint32_t size : dimensions) {
    for (const unsigned shift : {24U, 16U, 8U, 0U}) encoded += static_cast<char>(size >> shift);
  }
  return encoded.append(values);
}

std::string gzip(std::string_view plain) {
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  Bytes packed(deflateBound(&stream, plain.size()));
  stream.next_in = as_byte_view(plain).data();
  stream.avail_in = static_cast<uInt>(plain.size());
  stream.next_out = packed.data();
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return std::string(as_text(packed));
}

void write_colour_folders(const ScratchFolder& scratch, const fs::path& split, Index per_class) {
  const std::array names{"red", "green", "blue"};
  for (Index colour = 0; colour < 3; ++colour) {
    for (Index i = 0; i < per_class; ++i) {
      Image image = noise_image(16 + i % 5, 20 - i % 3, 3, 100 * colour + i + per_class);
      for (Index at = 0; at < std::ssize(image.pixels); ++at) {
        image.pixels[at] =
            static_cast<std::uint8_t>(image.pixels[at] / 2 + (at % 3 == colour ? 120 : 0));
      }
      scratch.write(split / names.at(colour) / fmt::format("{}.{}", i, i % 2 == 0 ? "png" : "JPG"),
                    i % 2 == 0 ? encode_png(image) : encode_jpeg(image));
    }
  }
}

std::string damaged(std::string bytes, std::uint64_t seed) {
  Random random(seed, Purpose::checking);
  const Index at = random.below(std::ssize(bytes));
  if (random.below(4) == 0) return bytes.substr(0, at);
  bytes[at] = static_cast<char>(random.bits());
  return bytes;
}

}  // namespace residua::testing
