#include <tiffio.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <map>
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

struct SampleType {
  Index bits;
  std::uint16_t format;

  bool operator==(const SampleType&) const = default;

  /// Samples of other widths are bit-packed, and are supported only as unsigned.
  [[nodiscard]] bool whole_bytes() const {
    return bits == 8 || bits == 16 || bits == 32 || bits == 64;
  }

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
    if (bits == 64) return static_cast<double>(load_as<std::int64_t>(row, i));
    return bits == 16 ? load_as<std::int16_t>(row, i) : load_as<std::int32_t>(row, i);
  }

  [[nodiscard]] double load_unsigned(const std::uint8_t* row, Index i) const {
    if (bits == 8) return row[i];
    if (bits == 16) return load_as<std::uint16_t>(row, i);
    if (bits == 32) return load_as<std::uint32_t>(row, i);
    if (bits == 64) return static_cast<double>(load_as<std::uint64_t>(row, i));
    int value = 0;
    for (Index bit = i * bits; bit < (i + 1) * bits; ++bit) {
      value = 2 * value + ((row[bit / 8] >> (7 - bit % 8)) & 1);
    }
    return value;
  }
};

/// What a page holds.
struct TiffPage {
  explicit TiffPage(const TiffFile& file)
      : height(file.field<std::uint32_t>(TIFFTAG_IMAGELENGTH)),
        width(file.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH)),
        samples(file.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1)),
        type{file.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1),
             file.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT)},
        colours(file.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)) {}

  bool operator==(const TiffPage&) const = default;
  /// Palettes, YCbCr, CMYK and Lab need converting.
  [[nodiscard]] bool has_plain_samples() const { return colours <= PHOTOMETRIC_RGB; }

  Index height;
  Index width;
  Index samples;
  SampleType type;
  std::uint16_t colours;
};

/// Returns where the pages are, and leaves the file at the first. Previews and masks do not count.
std::vector<toff_t> find_pages(const TiffFile& file) {
  constexpr std::size_t max_pages = 65535;
  const TiffPage first(file);
  std::vector pages{TIFFCurrentDirOffset(file.get())};
  if (TIFFLastDirectory(file.get()) != 0) return pages;
  while (TIFFLastDirectory(file.get()) == 0) {
    if (TIFFReadDirectory(file.get()) == 0) {
      // A stack that is cut short would seem to have fewer bands.
      if (pages.size() > 1) file.fail_damaged();
      break;
    }
    const auto kind = file.field<std::uint32_t>(TIFFTAG_SUBFILETYPE);
    if ((kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0) continue;
    if (TiffPage(file) != first || !first.has_plain_samples()) {
      fail_data("is a TIFF with several pages that are not bands of one image.",
                Remedy("Save pages of one size and sample type, in grey or RGB."));
    }
    if (pages.size() == max_pages) fail_data("a TIFF past the limit of {} pages", max_pages);
    pages.push_back(TIFFCurrentDirOffset(file.get()));
  }
  if (TIFFSetDirectory(file.get(), 0) == 0) file.fail_damaged();
  return pages;
}

/// Reads the current page's samples as they are stored, in strips or tiles, interleaved or in
/// planes.
class SampleReader {
 public:
  /// One of a pixel's samples, and the channel that it is for.
  struct Wanted {
    Index sample;
    Index channel;
  };

  SampleReader(const TiffFile& file, const TiffPage& page) : file_(file), page_(page) {
    planar_ = file.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    stride_ = planar_ ? 1 : page.samples;
    block_height_ = tiled() ? file.field<std::uint32_t>(TIFFTAG_TILELENGTH)
                            : std::min<Index>(file.field(TIFFTAG_ROWSPERSTRIP, ~0U), page.height);
    block_width_ = tiled() ? file.field<std::uint32_t>(TIFFTAG_TILEWIDTH) : page.width;
    check_image_size(block_height_, block_width_);
    row_bytes_ = divide_up(block_width_ * stride_ * page.type.bits, 8);
    if (block_height_ * row_bytes_ > max_image_file_bytes) {
      fail_data("a TIFF strip or tile past the limit of 1 GiB");
    }
    block_.resize(block_height_ * row_bytes_);
  }

  /// Calls `put(y, x, channel, value)` for the wanted samples of every pixel.
  template <class Put>
  void read_all(std::span<const Wanted> wanted, const Put& put) {
    const std::size_t together = planar_ ? 1 : wanted.size();
    for (std::size_t first = 0; first < wanted.size(); first += together) {
      for (Index top = 0; top < page_.height; top += block_height_) {
        for (Index left = 0; left < page_.width; left += block_width_)
          read(wanted.subspan(first, together), top, left, put);
      }
    }
  }

 private:
  [[nodiscard]] bool tiled() const { return TIFFIsTiled(file_.get()) != 0; }

  template <class Put>
  void read(std::span<const Wanted> wanted, Index top, Index left, const Put& put) {
    TIFF* tiff = file_.get();
    const auto y = static_cast<std::uint32_t>(top);
    const auto plane = static_cast<std::uint16_t>(planar_ ? wanted.front().sample : 0);
    const Index filled =
        tiled() ? TIFFReadEncodedTile(
                      tiff, TIFFComputeTile(tiff, static_cast<std::uint32_t>(left), y, 0, plane),
                      block_.data(), std::ssize(block_))
                : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, y, plane), block_.data(),
                                       std::ssize(block_));
    const Index rows = std::min(block_height_, page_.height - top);
    if (filled < rows * row_bytes_) file_.fail_damaged();
    for (Index row = 0; row < rows; ++row) {
      for (Index x = 0; x < std::min(block_width_, page_.width - left); ++x) {
        for (const auto [sample, channel] : wanted) {
          put(top + row, left + x, channel,
              page_.type.load(&block_[row * row_bytes_], x * stride_ + sample - plane));
        }
      }
    }
  }

  const TiffFile& file_;
  TiffPage page_;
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

/// Unless told otherwise, tifffile saves an array of height, width and bands with a page for each
/// row. It notes the array's shape in the description.
bool has_a_page_for_each_row(const TiffFile& file, const TiffPage& page, Index pages) {
  const std::string_view description = file.field<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
  const std::string of_array =
      fmt::format(R"({{"shape": [{}, {}, {}])", pages, page.height, page.width);
  return pages > 1 && page.samples == 1 && description.starts_with(of_array) &&
         !has_bands_first({pages, page.height, page.width});
}

SampleReader reader_at(const TiffFile& file, const TiffPage& page, toff_t offset) {
  if (TIFFCurrentDirOffset(file.get()) != offset && TIFFSetSubDirectory(file.get(), offset) == 0)
    file.fail_damaged();
  return {file, page};
}

Image read_pages_as_rows(const TiffFile& file, const TiffPage& page,
                         const std::vector<toff_t>& pages, SampleLayout layout,
                         const DecodeOptions& options) {
  layout.height = std::ssize(pages);
  layout.width = page.height;
  layout.bands = page.width;
  SampleReducer reducer(layout, options);
  const std::vector<Index>& bands = reducer.bands();
  constexpr std::array<SampleReader::Wanted, 1> only_sample{};
  for (Index row = 0; row < layout.height; ++row) {
    reader_at(file, page, pages[row])
        .read_all(only_sample, [&](Index x, Index band, Index /*channel*/, double value) {
          for (Index c = 0; c < std::ssize(bands); ++c) {
            if (bands[c] == band) reducer.put(row * layout.width + x, c, value);
          }
        });
  }
  return reducer.finish();
}

/// The bands are the first page's samples, then the second's, and so on.
Image read_samples(const TiffFile& file, const TiffPage& page, const std::vector<toff_t>& pages,
                   const DecodeOptions& options) {
  const SampleType type = page.type;
  if (!type.supported() || type.format > SAMPLEFORMAT_IEEEFP) {
    fail_data("TIFF with {}-bit samples of format {} is not supported", type.bits, type.format);
  }
  const Index bands = page.samples * std::ssize(pages);
  const bool has_pages = pages.size() > 1;
  const bool has_alpha = !has_pages && (bands == 2 || bands == 4) && ends_in_alpha(file);
  const SampleLayout layout{page.height, page.width,   bands,
                            has_alpha,   type.range(), type.format == SAMPLEFORMAT_IEEEFP,
                            has_pages};
  if (has_a_page_for_each_row(file, page, std::ssize(pages)))
    return read_pages_as_rows(file, page, pages, layout, options);
  SampleReducer reducer(layout, options);
  std::map<Index, std::vector<SampleReader::Wanted>> wanted_by_page;
  for (Index channel = 0; const Index band : reducer.bands())
    wanted_by_page[band / page.samples].push_back({band % page.samples, channel++});
  for (const auto& [number, wanted] : wanted_by_page) {
    reader_at(file, page, pages[number])
        .read_all(wanted, [&](Index y, Index x, Index channel, double value) {
          reducer.put(y * page.width + x, channel, value);
        });
  }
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
  const std::vector<toff_t> pages = find_pages(file);
  const auto compression = file.field<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  if (TIFFIsCODECConfigured(compression) == 0) {
    const TIFFCodec* codec = TIFFFindCODEC(compression);
    fail_data("TIFF compression {} is not supported by the installed libtiff",
              codec != nullptr ? codec->name : std::to_string(compression));
  }
  const TiffPage page(file);
  const auto orientation = file.field<std::uint16_t>(TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
  Image image =
      page.has_plain_samples()
          ? read_samples(file, page, pages, options)
          : adjusted(read_converted(file, blank_image(page.height, page.width, 3), orientation),
                     options);
  if (page.colours == PHOTOMETRIC_MINISWHITE) {
    visit_samples(image.canvas(), []<class Sample>(std::span<Sample> samples) {
      for (Sample& value : samples) value = static_cast<Sample>(255 - value);
    });
  }
  return oriented(std::move(image), orientation_numbered(options.exif ? orientation : 1));
}

}  // namespace residua
