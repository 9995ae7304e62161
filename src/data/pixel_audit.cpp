#include "data/pixel_audit.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "data/image/samples.h"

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

/// Removes a mark for missing data, such as -9999: one value at an end, far from all the others.
std::span<const double> without_no_data(std::span<const double> sorted) {
  constexpr double gap_in_spans = 3;
  for (const bool at_top : {false, true}) {
    const auto mark = std::ranges::equal_range(sorted, at_top ? sorted.back() : sorted.front());
    const auto rest =
        at_top ? sorted.first(sorted.size() - mark.size()) : sorted.subspan(mark.size());
    if (rest.empty() || rest.front() == rest.back()) continue;
    const double gap = at_top ? mark.front() - rest.back() : rest.front() - mark.front();
    if (gap > gap_in_spans * (rest.back() - rest.front())) sorted = rest;
  }
  return sorted;
}

/// Returns the range of the values but for hot pixels.
IntensityRange bulk_of(std::span<const double> sorted) {
  const std::size_t tail = sorted.size() / 500;
  const IntensityRange bulk{sorted[tail], sorted[sorted.size() - 1 - tail]};
  return bulk[0] < bulk[1] ? bulk : IntensityRange{sorted.front(), sorted.back()};
}

/// A camera's whole range suits the images that were not sampled, too.
std::optional<IntensityRange> camera_range_for(const IntensityRange& bulk, double peak) {
  for (const double full : {255, 1023, 4095, 16383}) {
    if (bulk[0] >= 0 && peak > 1 && peak <= full && 4 * (bulk[1] - bulk[0]) > full)
      return {{0, full}};
  }
  return std::nullopt;
}

}  // namespace

PixelAudit::PixelAudit(const Image& image)
    : images_(1),
      with_dropped_band_(image.losses.dropped_band > 0 ? 1 : 0),
      dropped_band_(image.losses.dropped_band),
      blank_(image.losses.transparency && has_one_colour(image) ? 1 : 0),
      blank_and_dark_(image.pixels.front() < 128 ? blank_ : 0),
      deep_peak_(image.losses.deep_peak),
      range_(image.losses.deep_range),
      samples_(image.losses.deep_samples) {}

void PixelAudit::add(const PixelAudit& other) {
  constexpr std::size_t most_samples = 1 << 19;
  images_ += other.images_;
  with_dropped_band_ += other.with_dropped_band_;
  dropped_band_ = std::max(dropped_band_, other.dropped_band_);
  blank_ += other.blank_;
  blank_and_dark_ += other.blank_and_dark_;
  deep_peak_ = std::max(deep_peak_, other.deep_peak_);
  if (other.deep_peak_) range_ = other.range_;
  for (const double sample : other.samples_) {
    if (seen_++ % interval_ == 0) samples_.push_back(sample);
  }
  if (samples_.size() < most_samples) return;
  // Keeping every fifth sample cycles through all channels, as there are at most four.
  interval_ *= 5;
  std::erase_if(samples_,
                [position = 0](double /*sample*/) mutable { return position++ % 5 != 0; });
}

std::optional<std::string> PixelAudit::depth_warning(const DecodeOptions& options) const {
  if (!deep_peak_ || samples_.empty()) return std::nullopt;
  std::vector<double> all = samples_;
  std::ranges::sort(all);
  const std::span<const double> sorted = without_no_data(all);
  const auto [low, high] = bulk_of(sorted);
  if (low == high) return std::nullopt;
  const Index too_low = std::ranges::lower_bound(sorted, range_[0]) - sorted.begin();
  const Index too_high = sorted.end() - std::ranges::upper_bound(sorted, range_[1]);
  // Whoever gives a range may mean to cut off much, as a window for CT does.
  const bool is_clipped =
      100 * (too_low + too_high) > (options.intensity_range ? 95 : 10) * std::ssize(sorted);
  const Levels level_of(range_);
  const int brightest = level_of(high);
  // 14-bit data in a 16-bit file spans only 64 of the 256 levels.
  const bool is_flat = brightest - level_of(low) <= (options.intensity_range ? 8 : 64);
  if (!is_clipped && !is_flat) return std::nullopt;

  const auto of_camera = is_clipped ? std::nullopt : camera_range_for({low, high}, *deep_peak_);
  const IntensityRange advised = of_camera.value_or(rounded_outwards(low, high));
  if (options.intensity_range == advised) return std::nullopt;
  const char* look = brightest <= 64 ? "nearly black" : "nearly flat";
  if (is_clipped) look = too_high > too_low ? "largely white" : "largely black";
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
