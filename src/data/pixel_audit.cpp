#include "data/pixel_audit.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "data/image/samples.h"
#include "data/intensity.h"

namespace residua {
namespace {

bool has_one_colour(const Image& image) {
  return std::equal(image.pixels.begin() + image.pixel_bytes(), image.pixels.end(),
                    image.pixels.begin());
}

void widen_extremes(StoredValues& values, const StoredValues& other) {
  values.least = std::min(values.least, other.least);
  values.most = std::max(values.most, other.most);
}

}  // namespace

PixelAudit::PixelAudit(const Image& image)
    : images_(1),
      with_dropped_band_(image.losses.dropped_band > 0 ? 1 : 0),
      dropped_band_(image.losses.dropped_band),
      blank_(image.losses.transparency && has_one_colour(image) ? 1 : 0),
      blank_and_dark_(visit_samples(image, [](auto levels) { return levels[0] < 128; }) ? blank_
                                                                                        : 0),
      deep_(image.losses.layout.is_deep() ? 1 : 0),
      type_ranges_{image.losses.layout.range},
      deep_range_(image.losses.layout.range) {
  for (const StoredValues& values : image.losses.values) channels_.push_back({values});
}

void PixelAudit::add(const PixelAudit& other) {
  constexpr std::size_t most_samples = 1 << 17;
  images_ += other.images_;
  with_dropped_band_ += other.with_dropped_band_;
  dropped_band_ = std::max(dropped_band_, other.dropped_band_);
  blank_ += other.blank_;
  blank_and_dark_ += other.blank_and_dark_;
  deep_ += other.deep_;
  type_ranges_.insert(other.type_ranges_.begin(), other.type_ranges_.end());
  if (other.deep_ > 0) deep_range_ = other.deep_range_;
  channels_.resize(std::max(channels_.size(), other.channels_.size()));
  for (std::size_t c = 0; c < other.channels_.size(); ++c) {
    Channel& channel = channels_[c];
    widen_extremes(channel.values, other.channels_[c].values);
    for (const double value : other.channels_[c].values.some) {
      if (channel.seen++ % channel.interval == 0) channel.values.some.push_back(value);
    }
    if (channel.values.some.size() < most_samples) continue;
    channel.interval *= 3;
    std::erase_if(channel.values.some,
                  [position = 0](double /*value*/) mutable { return position++ % 3 != 0; });
  }
}

std::vector<IntensityRange> PixelAudit::ranges() const {
  std::vector<IntensityRange> found;
  if (type_ranges_.size() != 1) return found;
  found.reserve(channels_.size());
  for (const Channel& channel : channels_)
    found.push_back(SampledIntensities(channel.values).range());
  return found;
}

std::optional<std::string> PixelAudit::depth_warning(const DecodeOptions& options) const {
  StoredValues all;
  for (const Channel& channel : channels_) {
    widen_extremes(all, channel.values);
    all.some.insert(all.some.end(), channel.values.some.begin(), channel.values.some.end());
  }
  const SampledIntensities values(std::move(all));
  if (deep_ == 0 || values.empty()) return std::nullopt;
  const auto [low, high] = values.bulk();
  if (low == high) return std::nullopt;
  const bool is_given = !options.ranges.empty();
  const IntensityRange range = is_given ? options.ranges.front() : deep_range_;
  const double too_low = values.share_below(range[0]);
  const double too_high = values.share_above(range[1]);
  // Whoever gives a range may mean to cut off much, as a window for CT does.
  const bool is_clipped = too_low + too_high > (is_given ? 0.95 : 0.1);
  const Levels levels(range);
  const int brightest = levels.rounded(high);
  // 14-bit data in a 16-bit file spans only 64 of the 256 levels.
  const bool is_flat = brightest - levels.rounded(low) <= (is_given ? 8 : 64);
  if (!is_clipped && !is_flat) return std::nullopt;

  const IntensityRange advised = values.advice(/*may_be_of_camera=*/!is_clipped);
  if (is_given && range == advised) return std::nullopt;
  const char* look = brightest <= 64 ? "nearly black" : "nearly flat";
  if (is_clipped) look = too_high > too_low ? "largely white" : "largely black";
  return fmt::format(
      "values lie between {:g} and {:g}, so the images come out {}. Add --intensity-range {}.", low,
      high, look, ranges_as_text({advised}));
}

// One image of calm water or of an empty well rightly spans few levels, so that is no sign of harm.
std::optional<std::string> PixelAudit::range_warning(const DecodeOptions& options) const {
  const char* remedy =
      "Check that these images have the units of the training images, or give --intensity-range.";
  bool is_black = !channels_.empty();
  double white = 0;
  for (std::size_t c = 0; c < channels_.size(); ++c) {
    const SampledIntensities values(channels_[c].values);
    const IntensityRange range = options.ranges[c % options.ranges.size()];
    white = std::max(white, range[1]);
    if (values.empty()) continue;
    const auto [low, high] = values.bulk();
    if (values.share_below(range[0]) + values.share_above(range[1]) > 0.95) {
      return fmt::format(
          "the values of channel {} lie between {:g} and {:g}, nearly all outside its range of "
          "{:g} "
          "to {:g}. {}",
          c + 1, low, high, range[0], range[1], remedy);
    }
    is_black = is_black && low < high && Levels(range).exact(high) < 0.25F;
  }
  if (deep_ < images_ && white > 2 * 255) {
    return fmt::format("some images have eight bits a sample, but white is {:g}. {}", white,
                       remedy);
  }
  if (!is_black) return std::nullopt;
  return fmt::format("the images come out black, since white is {:g}. {}", white, remedy);
}

std::vector<std::string> PixelAudit::warnings(const std::string& origin,
                                              const DecodeOptions& options) const {
  std::vector<std::string> texts;
  const auto some = [&](Index count) {
    return fmt::format("{} of {} images that were looked at", format_count(count),
                       format_count(images_));
  };
  if (with_dropped_band_ > 0) {
    texts.push_back(fmt::format(
        "{}: band {} is dropped from {}. Choose the bands with --bands, such as --bands {}.",
        origin, dropped_band_, some(with_dropped_band_),
        dropped_band_ > 2 ? "1,2,3, or 1,2,3,4 to train on all" : "1, or 1,2 to train on both"));
  }
  if (blank_ > 0 && 20 * blank_ >= images_) {
    texts.push_back(
        fmt::format("{}: {} are flat, because all that they show is in their transparency. Add "
                    "--background {}.",
                    origin, some(blank_), 2 * blank_and_dark_ >= blank_ ? "white" : "black"));
  }
  const bool has_one_scale =
      options.ranges.empty() || (options.type == DType::u8 && options.ranges.size() == 1);
  if (const auto text = has_one_scale ? depth_warning(options) : range_warning(options))
    texts.push_back(fmt::format("{}: {}", origin, *text));
  return texts;
}

}  // namespace residua
