#include "data/image/samples.h"

#include <cmath>

#include "base/error.h"

namespace residua {
namespace {

std::vector<Index> colour_bands(const SampleLayout& layout, const DecodeOptions& options) {
  if (options.picks_bands()) {
    std::vector<Index> bands;
    for (const Index band : options.bands) {
      if (band > layout.bands) {
        fail_data("has no band {}, but only {}.", band, layout.bands, Remedy("Check --bands."));
      }
      if (band > 0) bands.push_back(band - 1);
    }
    return bands;
  }
  if (layout.bands > 4) {
    fail_data("has {} channels, and a network takes one or three.", layout.bands,
              Remedy("Choose them with --bands, such as --bands 4,3,2."));
  }
  // Scientific software tags three bands as "grey with extra samples", so the count decides.
  return layout.bands < 3 ? std::vector<Index>{0} : std::vector<Index>{0, 1, 2};
}

/// Removes the last channel, after blending the others with the background by it.
void remove_alpha(Image& image, Background background) {
  const Index colours = --image.channels;
  const int ground = background == Background::white ? 255 : 0;
  int least_opacity = 255;
  std::uint8_t* pixels = image.pixels.data();
  for (Index pixel = 0; pixel < image.height * image.width; ++pixel) {
    const std::uint8_t* from = pixels + pixel * (colours + 1);
    const int opacity = from[colours];
    least_opacity = std::min(least_opacity, opacity);
    for (Index c = 0; c < colours; ++c) {
      pixels[pixel * colours + c] =
          background == Background::none
              ? from[c]
              : static_cast<std::uint8_t>((from[c] * opacity + ground * (255 - opacity) + 127) /
                                          255);
    }
  }
  image.pixels.resize(image.height * image.width * colours);
  image.losses.transparency = background == Background::none && least_opacity < 255;
}

}  // namespace

SampleReducer::SampleReducer(const SampleLayout& layout, const DecodeOptions& options)
    : bands_(colour_bands(layout, options)),
      colours_(std::ssize(bands_)),
      background_(options.background),
      levels_(options.intensity_range.value_or(layout.range)),
      opacity_(layout.range) {
  if (layout.has_alpha && (!options.picks_bands() || background_ != Background::none))
    bands_.push_back(layout.bands - 1);
  image_ = blank_image(layout.height, layout.width, std::ssize(bands_));
  if (!options.picks_bands() && std::ssize(bands_) < layout.bands)
    image_.losses.dropped_band = layout.bands;
  if (!layout.is_deep()) return;
  image_.losses.deep_range = options.intensity_range.value_or(layout.range);
  // An interval that neither two nor three divides visits every channel.
  constexpr Index kept_samples = 1024;
  keeping_interval_ = layout.height * layout.width * colours_ / kept_samples / 6 * 6 + 1;
  until_kept_ = 1;
}

void SampleReducer::keep(double sample) {
  if (std::isfinite(sample)) image_.losses.deep_samples.push_back(sample);
  until_kept_ = keeping_interval_;
}

Image SampleReducer::finish() {
  if (keeping_interval_ > 0) image_.losses.deep_peak = peak_;
  if (image_.channels > colours_) remove_alpha(image_, background_);
  return std::move(image_);
}

Image adjusted(Image image, const DecodeOptions& options) {
  const bool has_alpha = image.channels % 2 == 0;
  if (options.picks_bands() || options.intensity_range) {
    SampleReducer reducer({image.height, image.width, image.channels, has_alpha}, options);
    reducer.put_all(
        [&](Index pixel, Index band) { return image.pixels[pixel * image.channels + band]; });
    return reducer.finish();
  }
  if (has_alpha) remove_alpha(image, options.background);
  return image;
}

}  // namespace residua
