#include <tiffio.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <memory>

#include "base/error.h"
#include "data/image/orientation.h"
#include "data/image/samples.h"
#include "graph/elements.h"

namespace residua {
namespace {

int keep_first_complaint(TIFF* /*file*/, void* kept, const char* /*module*/, const char* format,
                         va_list arguments) {
  auto& complaint = *static_cast<std::string*>(kept);
  std::array<char, 200> text{};
  if (complaint.empty() && std::vsnprintf(text.data(), text.size(), format, arguments) > 0) {
    complaint = text.data();
  }
  return 1;
}

/// libtiff's view of bytes in memory, with its messages kept off standard error.
class TiffFile {
 public:
  explicit TiffFile(ByteView encoded) : encoded_(encoded) {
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
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_first_complaint, &complaint_);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    file_.reset(TIFFClientOpenExt(
        "image", "rm", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
        [](thandle_t) { return 0; },
        [](thandle_t handle) -> toff_t { return self(handle).encoded_.size(); }, nullptr, nullptr,
        options.get()));
    if (!file_) fail_damaged();
  }

  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  [[nodiscard]] TIFF* get() const { return file_.get(); }

  template <class T>
  [[nodiscard]] T field(std::uint32_t tag, T otherwise = {}) const {
    TIFFGetField(get(), tag, &otherwise);
    return otherwise;
  }

  /// Throws a data error with libtiff's first complaint.
  [[noreturn]] void fail_damaged() const {
    fail_data("damaged or unsupported TIFF ({})",
              complaint_.empty() ? "its parts do not fit together" : complaint_);
  }

 private:
  static TiffFile& self(thandle_t handle) { return *static_cast<TiffFile*>(handle); }

  ByteView encoded_;
  toff_t position_ = 0;
  std::string complaint_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> file_{nullptr, TIFFClose};
};

/// Refuses a file of several pages. Previews and masks do not count as pages.
void refuse_further_pages(const TiffFile& file) {
  if (TIFFLastDirectory(file.get()) != 0) return;
  while (TIFFReadDirectory(file.get()) != 0) {
    if ((file.field<std::uint32_t>(TIFFTAG_SUBFILETYPE) &
         (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0) {
      fail_data("a TIFF with several pages is not supported");
    }
  }
  if (TIFFSetDirectory(file.get(), 0) == 0) file.fail_damaged();
}

struct SampleType {
  Index bits;
  std::uint16_t format;

  /// Samples of other widths are bit-packed, and are supported only as unsigned.
  [[nodiscard]] bool whole_bytes() const { return bits == 8 || bits == 16 || bits == 32; }

  [[nodiscard]] bool supported() const {
    if (format == SAMPLEFORMAT_IEEEFP) return bits == 16 || bits == 32 || bits == 64;
    return whole_bytes() || (format == SAMPLEFORMAT_UINT && bits >= 1 && bits < 16);
  }

  [[nodiscard]] IntensityRange range() const {
    if (format == SAMPLEFORMAT_IEEEFP) return {0, 1};
    const double count = std::ldexp(1.0, static_cast<int>(bits));
    if (format == SAMPLEFORMAT_INT) return {-count / 2, count / 2 - 1};
    return {0, count - 1};
  }

  [[nodiscard]] double load(const std::uint8_t* row, Index i) const {
    if (format == SAMPLEFORMAT_IEEEFP) {
      if (bits == 16) return load_element(DType::f16, row, i);
      return load_element(bits == 32 ? DType::f32 : DType::f64, row, i);
    }
    return format == SAMPLEFORMAT_INT ? load_signed(row, i) : load_unsigned(row, i);
  }

  [[nodiscard]] double load_signed(const std::uint8_t* row, Index i) const {
    if (bits == 8) return load_as<std::int8_t>(row, i);
    return bits == 16 ? load_as<std::int16_t>(row, i) : load_as<std::int32_t>(row, i);
  }

  [[nodiscard]] double load_unsigned(const std::uint8_t* row, Index i) const {
    if (bits == 8) return row[i];
    if (bits == 16) return load_as<std::uint16_t>(row, i);
    if (bits == 32) return load_as<std::uint32_t>(row, i);
    int value = 0;
    for (Index bit = i * bits; bit < (i + 1) * bits; ++bit) {
      value = 2 * value + ((row[bit / 8] >> (7 - bit % 8)) & 1);
    }
    return value;
  }
};

/// Reads samples as they are stored, in strips or tiles, interleaved or in planes.
class SampleReader {
 public:
  SampleReader(const TiffFile& file, SampleType type, const SampleLayout& layout,
               SampleReducer& reducer)
      : file_(file), type_(type), layout_(layout), reducer_(reducer) {
    planar_ = file.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    stride_ = planar_ ? 1 : layout.bands;
    block_height_ = tiled() ? file.field<std::uint32_t>(TIFFTAG_TILELENGTH)
                            : std::min<Index>(file.field(TIFFTAG_ROWSPERSTRIP, ~0U), layout.height);
    block_width_ = tiled() ? file.field<std::uint32_t>(TIFFTAG_TILEWIDTH) : layout.width;
    check_image_size(block_height_, block_width_);
    row_bytes_ = divide_up(block_width_ * stride_ * type.bits, 8);
    if (block_height_ * row_bytes_ > max_image_file_bytes) {
      fail_data("a TIFF strip or tile past the limit of 1 GiB");
    }
    block_.resize(block_height_ * row_bytes_);
  }

  void read_all() {
    const Index channels = std::ssize(reducer_.bands());
    for (Index first = 0; first < (planar_ ? channels : 1); ++first) {
      for (Index top = 0; top < layout_.height; top += block_height_) {
        for (Index left = 0; left < layout_.width; left += block_width_)
          read({first, planar_ ? first + 1 : channels}, top, left);
      }
    }
  }

 private:
  [[nodiscard]] bool tiled() const { return TIFFIsTiled(file_.get()) != 0; }

  void read(Range channels, Index top, Index left) {
    TIFF* tiff = file_.get();
    const std::vector<Index>& bands = reducer_.bands();
    const auto y = static_cast<std::uint32_t>(top);
    const auto sample = static_cast<std::uint16_t>(planar_ ? bands[channels.begin] : 0);
    const Index filled =
        tiled() ? TIFFReadEncodedTile(
                      tiff, TIFFComputeTile(tiff, static_cast<std::uint32_t>(left), y, 0, sample),
                      block_.data(), std::ssize(block_))
                : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, y, sample), block_.data(),
                                       std::ssize(block_));
    const Index rows = std::min(block_height_, layout_.height - top);
    if (filled < rows * row_bytes_) file_.fail_damaged();
    for (Index row = 0; row < rows; ++row) {
      for (Index x = 0; x < std::min(block_width_, layout_.width - left); ++x) {
        for (Index c = channels.begin; c < channels.end; ++c) {
          reducer_.put(
              (top + row) * layout_.width + left + x, c,
              type_.load(&block_[row * row_bytes_], x * stride_ + (planar_ ? 0 : bands[c])));
        }
      }
    }
  }

  const TiffFile& file_;
  SampleType type_;
  SampleLayout layout_;
  SampleReducer& reducer_;
  bool planar_ = false;
  Index stride_ = 0;
  Index block_height_ = 0;
  Index block_width_ = 0;
  Index row_bytes_ = 0;
  Bytes block_;
};

bool ends_in_alpha(const TiffFile& file) {
  std::uint16_t count = 0;
  const std::uint16_t* kinds = nullptr;
  return TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds) != 0 && count == 1 &&
         kinds[0] != EXTRASAMPLE_UNSPECIFIED;
}

Image read_samples(const TiffFile& file, Index height, Index width, const DecodeOptions& options) {
  const SampleType type{file.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1),
                        file.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT)};
  if (!type.supported() || type.format > SAMPLEFORMAT_IEEEFP) {
    fail_data("TIFF with {}-bit samples of format {} is not supported", type.bits, type.format);
  }
  const Index bands = file.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
  const bool has_alpha = (bands == 2 || bands == 4) && ends_in_alpha(file);
  const SampleLayout layout{height,    width,        bands,
                            has_alpha, type.range(), type.format == SAMPLEFORMAT_IEEEFP};
  SampleReducer reducer(layout, options);
  SampleReader(file, type, layout, reducer).read_all();
  Image image = reducer.finish();
  // GDAL and tifffile mark a fourth band as alpha whatever it holds, such as near infrared.
  if (image.losses.transparency) image.losses.dropped_band = bands;
  return image;
}

/// Reads palettes, YCbCr, CMYK and Lab through libtiff's conversion to RGBA.
Image read_converted(const TiffFile& file, Image image, std::uint16_t orientation) {
  std::vector<std::uint32_t> packed(image.height * image.width);
  // Asking for the file's own orientation leaves the rows as they are stored.
  if (TIFFReadRGBAImageOriented(file.get(), static_cast<std::uint32_t>(image.width),
                                static_cast<std::uint32_t>(image.height), packed.data(),
                                orientation, /*stopOnError=*/1) == 0) {
    file.fail_damaged();
  }
  for (std::size_t i = 0; i < image.pixels.size(); ++i) {
    image.pixels[i] = static_cast<std::uint8_t>(packed[i / 3] >> (8 * (i % 3)));
  }
  return image;
}

}  // namespace

Image decode_tiff(ByteView encoded, const DecodeOptions& options) {
  const TiffFile file(encoded);
  refuse_further_pages(file);
  const auto compression = file.field<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  if (TIFFIsCODECConfigured(compression) == 0) {
    const TIFFCodec* codec = TIFFFindCODEC(compression);
    fail_data("TIFF compression {} is not supported by the installed libtiff",
              codec != nullptr ? codec->name : std::to_string(compression));
  }
  const auto colours = file.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  const auto orientation = file.field<std::uint16_t>(TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
  const Index height = file.field<std::uint32_t>(TIFFTAG_IMAGELENGTH);
  const Index width = file.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
  Image image =
      colours <= PHOTOMETRIC_RGB
          ? read_samples(file, height, width, options)
          : adjusted(read_converted(file, blank_image(height, width, 3), orientation), options);
  if (colours == PHOTOMETRIC_MINISWHITE) {
    for (std::uint8_t& value : image.pixels) value = 255 - value;
  }
  return oriented(std::move(image), orientation_numbered(options.exif ? orientation : 1));
}

}  // namespace residua
