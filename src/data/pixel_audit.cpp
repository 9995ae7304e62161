#include "data/pixel_audit.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"

namespace residua {
namespace {

bool has_one_colour(const Image& image) {
  return std::equal(image.pixels.begin() + image.channels, image.pixels.end(),
                    image.pixels.begin());
}

/// Rounds away from the range's inside, to two digits of its width.
IntensityRange rounded_outwards(double low, double high) {
  const double step = std::pow(10, std::floor(std::log10(high - low)) - 1);
  return {std::floor(low / step) * step + 0.0, std::ceil(high / step) * step + 0.0};
}

}  // namespace

PixelAudit::PixelAudit(const Image& image)
    : images_(1),
      with_dropped_band_(image.losses.dropped_band > 0 ? 1 : 0),
      dropped_band_(image.losses.dropped_band),
      blank_(image.losses.transparency && has_one_colour(image) ? 1 : 0),
      blank_and_dark_(image.pixels.front() < 128 ? blank_ : 0),
      deep_peak_(image.losses.deep_peak),
      samples_(image.losses.deep_samples) {
  if (!deep_peak_) return;
  for (const std::uint8_t level : image.pixels) ++levels_[level];
}

void PixelAudit::add(const PixelAudit& other) {
  constexpr std::size_t most_samples = 1 << 19;
  images_ += other.images_;
  with_dropped_band_ += other.with_dropped_band_;
  dropped_band_ = std::max(dropped_band_, other.dropped_band_);
  blank_ += other.blank_;
  blank_and_dark_ += other.blank_and_dark_;
  deep_peak_ = std::max(deep_peak_, other.deep_peak_);
  std::ranges::transform(levels_, other.levels_, levels_.begin(), std::plus());
  for (const double sample : other.samples_) {
    if (seen_++ % interval_ == 0) samples_.push_back(sample);
  }
  if (samples_.size() < most_samples) return;
  // Five shares no factor with the number of channels.
  interval_ *= 5;
  std::erase_if(samples_,
                [position = 0](double /*sample*/) mutable { return position++ % 5 != 0; });
}

std::optional<std::string> PixelAudit::depth_warning(const DecodeOptions& options) const {
  if (!deep_peak_ || samples_.empty()) return std::nullopt;
  std::vector<double> sorted = samples_;
  std::ranges::sort(sorted);
  // Hot pixels and marks for missing data must not set the range.
  const std::size_t tail = sorted.size() / 500;
  double low = sorted[tail];
  double high = sorted[sorted.size() - 1 - tail];
  if (low == high) std::tie(low, high) = std::pair(sorted.front(), sorted.back());
  if (low == high) return std::nullopt;

  std::array<Index, 256> below{};
  std::partial_sum(levels_.begin(), levels_.end(), below.begin());
  const auto level_at = [&](Index count) {
    return std::ranges::upper_bound(below, count) - below.begin();
  };
  const Index darkest = level_at(below.back() / 500);
  const Index brightest = level_at(below.back() - 1 - below.back() / 500);
  const IntensityRange kept = options.intensity_range.value_or(IntensityRange{0, 1});
  const auto share = [&](const auto& test) {
    return 100 * std::ranges::count_if(sorted, test) / std::ssize(sorted);
  };
  // A value is cut off if it lies outside the range and its pixel shows that, as it does not for
  // integers.
  const Index too_low = std::min(levels_.front() * 100 / below.back(),
                                 share([&](double value) { return value < kept[0]; }));
  const Index too_high = std::min(levels_.back() * 100 / below.back(),
                                  share([&](double value) { return value > kept[1]; }));
  // Whoever gives a range may mean to cut off much, as a window for CT does.
  const bool is_clipped = too_low + too_high > (options.intensity_range ? 95 : 10);
  // This is the span of 14-bit data in a 16-bit file.
  const bool is_flat = brightest - darkest <= (options.intensity_range ? 8 : 64);
  if (!is_clipped && !is_flat) return std::nullopt;

  IntensityRange advised = rounded_outwards(low, high);
  // A camera's whole range suits images that were not sampled, too.
  for (const double full : {16383, 4095, 1023, 255}) {
    if (!is_clipped && low >= 0 && *deep_peak_ > 1 && *deep_peak_ <= full &&
        4 * (high - low) > full)
      advised = {0, full};
  }
  if (options.intensity_range == advised) return std::nullopt;
  const char* look = is_clipped ? (too_high > too_low ? "largely white" : "largely black")
                                : (brightest <= 64 ? "nearly black" : "nearly flat");
  return fmt::format(
      "values lie between {:g} and {:g}, so the images come out {}. Add "
      "--intensity-range {:g},{:g}.",
      low, high, look, advised[0], advised[1]);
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
        dropped_band_ > 2 ? "1,2,3 or --bands 4,1,2" : "1 or --bands 1,2,2"));
  }
  if (blank_ > 0 && 20 * blank_ >= images_) {
    texts.push_back(
        fmt::format("{}: {} are flat, because all that they show is in their transparency. Add "
                    "--background {}.",
                    origin, some(blank_), 2 * blank_and_dark_ >= blank_ ? "white" : "black"));
  }
  if (const auto text = depth_warning(options))
    texts.push_back(fmt::format("{}: {}", origin, *text));
  return texts;
}

}  // namespace residua
