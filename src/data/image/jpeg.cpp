#include "data/image/jpeg.h"

#include <array>
#include <cmath>
#include <cstdio>

// jpeglib.h needs FILE declared, and jerror.h needs jpeglib.h.
#include <jpeglib.h>

#include <jerror.h>

#include "base/error.h"
#include "data/image/samples.h"

namespace residua {
namespace {

// The exception unwinds through libjpeg's frames, which hold nothing that jpeg_destroy does not
// free.
[[noreturn]] void throw_error(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  decoder->err->format_message(decoder, message.data());
  fail_data("damaged or unsupported JPEG ({})", message.data());
}

// Turns two warnings into errors, because after them libjpeg makes up the missing pixels.
void reject_lost_pixels(j_common_ptr decoder, int /*level*/) {
  const int code = decoder->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER) throw_error(decoder);
}

/// Each scan of a progressive file takes a pass over the whole image, however short it is.
void limit_scans(j_common_ptr decoder) {
  constexpr int most = 500;
  if (reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number > most) {
    fail_data("a JPEG past the limit of {} scans", most);
  }
}

/// JPEG stores CMYK inverted, following Adobe: 255 means no ink.
Image cmyk_to_rgb(const Image& cmyk) {
  Image rgb = blank_image(cmyk.height, cmyk.width, 3);
  for (Index pixel = 0; pixel < cmyk.height * cmyk.width; ++pixel) {
    const std::uint8_t* ink = &cmyk.pixels[4 * pixel];
    for (Index c = 0; c < 3; ++c) {
      rgb.pixels[3 * pixel + c] = static_cast<std::uint8_t>((ink[c] * ink[3] + 127) / 255);
    }
  }
  return rgb;
}

/// Returns the input pixels of an axis that the resampling filter may read.
Range filter_support(const Extent& extent, Interpolation interpolation, Index size,
                     Index output_size) {
  const double step = std::max(extent.length / static_cast<double>(output_size), 1.0);
  const double margin = interpolation == Interpolation::bicubic ? 2 * step : step;
  return {std::max<Index>(static_cast<Index>(extent.begin - margin), 0),
          std::min(static_cast<Index>(extent.begin + extent.length + margin) + 1, size)};
}

}  // namespace

struct JpegReader::State : jpeg_decompress_struct {
  State() : jpeg_decompress_struct{} {
    err = jpeg_std_error(&errors);
    errors.error_exit = throw_error;
    errors.emit_message = reject_lost_pixels;
    jpeg_create_decompress(this);
    monitor.progress_monitor = limit_scans;
    progress = &monitor;
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { jpeg_destroy_decompress(this); }

  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{};
};

JpegReader::JpegReader(ByteView encoded, const DecodeOptions& options)
    : encoded_(encoded), options_(options), state_(std::make_unique<State>()) {
  State& state = *state_;
  jpeg_mem_src(&state, encoded.data(), encoded.size());
  if (options.exif) jpeg_save_markers(&state, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&state, TRUE);
  if (state.num_components == 2 || state.num_components > 4) {
    fail_data("JPEG with {} channels is not supported", state.num_components);
  }
  check_image_size(height(), width());
  for (jpeg_saved_marker_ptr marker = state.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view block = as_text({marker->data, marker->data_length});
    if (!block.starts_with("Exif")) continue;
    orientation_ = orientation_in(block);
    break;
  }
}

JpegReader::~JpegReader() = default;

Index JpegReader::height() const { return state_->image_height; }
Index JpegReader::width() const { return state_->image_width; }

bool JpegReader::ordinary() const {
  // Some cameras pad the file after its last marker. Lossless files have no quantisation tables.
  const std::string_view tail = as_text(encoded_.last(std::min<std::size_t>(encoded_.size(), 64)));
  return state_->data_precision == 8 && state_->num_components != 4 &&
         state_->quant_tbl_ptrs[0] != nullptr && tail.find("\xff\xd9") != std::string_view::npos;
}

Image JpegReader::decode() {
  if (state_->data_precision != 8) return oriented(read_twelve_bit_rows(), orientation_);
  jpeg_start_decompress(state_.get());
  return oriented(read_rows(height()), orientation_);
}

Image JpegReader::decode_part(Crop& crop, Index height, Index width) {
  State& state = *state_;
  // libjpeg-turbo scales by other factors too, but only these have vectorised inverse DCTs.
  while (state.scale_denom < 8 && crop.vertical.length >= static_cast<double>(2 * height) &&
         crop.horizontal.length >= static_cast<double>(2 * width)) {
    state.scale_denom *= 2;
    for (Extent* extent : {&crop.vertical, &crop.horizontal}) {
      extent->begin /= 2;
      extent->length /= 2;
    }
  }
  jpeg_start_decompress(&state);
  const Range rows = filter_support(crop.vertical, crop.interpolation, state.output_height, height);
  const Range columns =
      filter_support(crop.horizontal, crop.interpolation, state.output_width, width);
  // At the edge of a crop, libjpeg lacks the neighbours that it upsamples chroma from.
  constexpr Index chroma_margin = 4;
  auto left = static_cast<JDIMENSION>(std::max<Index>(columns.begin - chroma_margin, 0));
  auto count = static_cast<JDIMENSION>(
      std::min<Index>(columns.end + chroma_margin, state.output_width) - left);
  jpeg_crop_scanline(&state, &left, &count);
  if (rows.begin > 0) jpeg_skip_scanlines(&state, static_cast<JDIMENSION>(rows.begin));
  crop.vertical.begin -= static_cast<double>(rows.begin);
  crop.horizontal.begin -= left;
  return read_rows(rows.size());
}

Image JpegReader::read_rows(Index count) {
  Image image = blank_image(count, state_->output_width, state_->output_components);
  std::vector<JSAMPROW> rows(count);
  for (Index y = 0; y < count; ++y) rows[y] = image.canvas().at(y, 0);
  for (Index done = 0; done < count;) {
    const Index read =
        jpeg_read_scanlines(state_.get(), &rows[done], static_cast<JDIMENSION>(count - done));
    if (read == 0) fail_data("damaged JPEG (rows are missing)");
    done += read;
  }
  if (image.channels == 4) image = cmyk_to_rgb(image);
  return adjusted(std::move(image), options_);
}

Image JpegReader::read_twelve_bit_rows() {
#if LIBJPEG_TURBO_VERSION_NUMBER >= 3000000
  if (state_->data_precision == 12 && state_->num_components != 4) {
    jpeg_start_decompress(state_.get());
    const Index bands = state_->output_components;
    SampleReducer reducer({height(), width(), bands, false, {0, 4095}}, options_);
    std::vector<J12SAMPLE> samples(width() * bands);
    for (Index y = 0; y < height(); ++y) {
      J12SAMPROW row = samples.data();
      jpeg12_read_scanlines(state_.get(), &row, 1);
      for (Index x = 0; x < width(); ++x) {
        for (Index c = 0; c < std::ssize(reducer.bands()); ++c)
          reducer.put(y * width() + x, c, samples[x * bands + reducer.bands()[c]]);
      }
    }
    return reducer.finish();
  }
#endif
  fail_data("{}-bit JPEG is not supported by the installed libjpeg", state_->data_precision);
}

Image decode_jpeg(ByteView encoded, const DecodeOptions& options) {
  return JpegReader(encoded, options).decode();
}

}  // namespace residua
