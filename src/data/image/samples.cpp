#include "data/image/samples.h"

#include <numeric>

#include "base/error.h"

namespace residua {
namespace {

std::vector<Index> colour_bands(const SampleLayout& layout, const DecodeOptions& options) {
  std::vector<Index> bands;
  for (const Index band : options.bands) {
    if (band > layout.bands)
      fail_data("has no band {}, but only {}.", band, layout.bands, Remedy("Check --bands."));
    bands.push_back(band - 1);
  }
  if (options.picks_bands()) return bands;
  if (options.band_count > 0) {
    if (layout.bands != options.band_count) {
      fail_data("has {} channels, but the network takes {}.", layout.bands, options.band_count,
                Remedy("Give images with as many, or choose as many with --bands."));
    }
    bands.resize(layout.bands);
    std::iota(bands.begin(), bands.end(), 0);
    return bands;
  }
  if (layout.bands > 4) {
    fail_data("has {} channels, but the network takes grey or RGB.", layout.bands,
              Remedy("Choose them with --bands, such as --bands 4,3,2."));
  }
  if (layout.has_pages && options.type == DType::u8) {
    fail_data("is a TIFF with several pages, but the network takes one image of grey or RGB.",
              Remedy("Choose the pages with --bands, such as --bands 1."));
  }
  // Scientific software tags three bands as "grey with extra samples", so the count decides.
  if (layout.bands >= 3) return {0, 1, 2};
  // A grey file among coloured ones is scaled as they are, by a range for each colour.
  return std::vector<Index>(options.ranges.size() == 3 ? 3 : 1, 0);
}

std::uint8_t over_ground(std::uint8_t level, int opacity, int ground) {
  return static_cast<std::uint8_t>((level * opacity + ground * (255 - opacity) + 127) / 255);
}

float over_ground(float level, float opacity, int ground) {
  return (level * opacity + static_cast<float>(ground) * (255 - opacity)) / 255;
}

/// Removes the last channel, after blending the others with the background by it.
void remove_alpha(Image& image, Background background) {
  const Index colours = image.channels - 1;
  const int ground = background == Background::white ? 255 : 0;
  visit_samples(image.canvas(), [&]<class Sample>(std::span<Sample> samples) {
    Sample least_opacity = 255;
    for (Index pixel = 0; pixel < image.height * image.width; ++pixel) {
      const Sample* from = &samples[pixel * (colours + 1)];
      const Sample opacity = from[colours];
      least_opacity = std::min(least_opacity, opacity);
      for (Index c = 0; c < colours; ++c) {
        samples[pixel * colours + c] =
            background == Background::none ? from[c] : over_ground(from[c], opacity, ground);
      }
    }
    image.losses.transparency = background == Background::none && least_opacity < 255;
  });
  image.channels = colours;
  image.pixels.resize(image.height * image.width * image.pixel_bytes());
}

}  // namespace

bool has_bands_first(const std::array<Index, 3>& shape) {
  const auto [first, middle, last] = shape;
  if (last <= 4) return false;
  // Two equal axes are the sides of a square image, which may be shorter than its bands are many.
  if (first > 4 && (first == middle) != (middle == last)) return middle == last;
  return first < last;
}

SampleReducer::SampleReducer(const SampleLayout& layout, const DecodeOptions& options)
    : bands_(colour_bands(layout, options)),
      colours_(std::ssize(bands_)),
      background_(options.background) {
  const std::vector<IntensityRange>& ranges = options.ranges;
  if (ranges.size() > 1 && std::ssize(ranges) != colours_) {
    fail_data("has {} channels, but there are {} intensity ranges.", colours_, ranges.size(),
              Remedy("Give --intensity-range one for all channels, or one for each."));
  }
  for (Index c = 0; c < colours_; ++c)
    channels_.push_back({Levels(ranges.empty() ? layout.range : ranges[c % std::ssize(ranges)])});
  const bool is_grey_or_colour = !options.picks_bands() && options.band_count == 0;
  if (layout.has_alpha && (is_grey_or_colour || background_ != Background::none)) {
    bands_.push_back(layout.bands - 1);
    channels_.push_back({Levels(layout.range)});
  }
  image_ = blank_image(layout.height, layout.width, std::ssize(bands_), options.type);
  image_.losses.layout = layout;
  if (is_grey_or_colour && std::ranges::count(bands_, layout.bands - 1) == 0)
    image_.losses.dropped_band = layout.bands;
  if (!layout.is_deep() && options.type == DType::u8) return;
  // An odd interval does not keep to the same columns of an image whose width is a power of two.
  constexpr Index kept_samples = 1024;
  keeping_interval_ = layout.height * layout.width / kept_samples / 2 * 2 + 1;
}

Image SampleReducer::finish() {
  for (Index c = 0; keeping_interval_ > 0 && c < colours_; ++c)
    image_.losses.values.push_back(std::move(channels_[c].values));
  if (image_.channels > colours_) remove_alpha(image_, background_);
  return std::move(image_);
}

Image adjusted(Image image, const DecodeOptions& options) {
  const bool has_alpha = image.channels % 2 == 0;
  if (options.picks_bands() || !options.ranges.empty() || options.type != DType::u8) {
    SampleReducer reducer({image.height, image.width, image.channels, has_alpha}, options);
    reducer.put_all(
        [&](Index pixel, Index band) { return image.pixels[pixel * image.channels + band]; });
    return reducer.finish();
  }
  if (has_alpha) remove_alpha(image, options.background);
  return image;
}

}  // namespace residua
