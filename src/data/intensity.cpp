#include "data/intensity.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "data/image/samples.h"

namespace residua {
namespace {

/// Rounds away from the range's inside, to two digits of its width.
IntensityRange rounded_outwards(double low, double high) {
  const double step = std::pow(10, std::floor(std::log10(high - low)) - 1);
  // Going through text turns 0.30000000000000004 into 0.3.
  const auto tidy = [](double bound) {
    const double shorter = parse_real(fmt::format("{:.15g}", bound)).value_or(bound);
    return std::clamp(shorter, -max_intensity, max_intensity) + 0.0;
  };
  IntensityRange rounded{tidy(std::floor(low / step) * step), tidy(std::ceil(high / step) * step)};
  // Values that fill a 16-bit type keep that type's own black and white.
  for (const double limit : {-32768, 32767, 65535}) {
    if (limit < 0 && low >= limit) rounded[0] = std::max(rounded[0], limit);
    if (limit > 0 && high <= limit) rounded[1] = std::min(rounded[1], limit);
  }
  return rounded[0] < rounded[1] ? rounded : IntensityRange{low, high};
}

/// Removes a mark for missing data, such as -9999: one value at an end, far from all the others.
std::span<const double> without_no_data(std::span<const double> sorted) {
  constexpr double gap_in_spans = 3;
  for (const bool at_top : {false, true}) {
    const auto mark = std::ranges::equal_range(sorted, at_top ? sorted.back() : sorted.front());
    const auto rest =
        at_top ? sorted.first(sorted.size() - mark.size()) : sorted.subspan(mark.size());
    if (rest.empty()) continue;
    // A few hot pixels at the other end must not hide the gap.
    const std::size_t tail = rest.size() / 500;
    const double span = at_top ? rest.back() - rest[tail] : rest[rest.size() - 1 - tail] - rest[0];
    const double gap = at_top ? mark.front() - rest.back() : rest.front() - mark.front();
    if (span > 0 && gap > gap_in_spans * span) sorted = rest;
  }
  return sorted;
}

}  // namespace

SampledIntensities::SampledIntensities(StoredValues values) : values_(std::move(values)) {
  if (empty()) return;
  std::ranges::sort(values_.some);
  const std::span<const double> kept = without_no_data(values_.some);
  values_.some = std::vector(kept.begin(), kept.end());
}

IntensityRange SampledIntensities::bulk() const {
  const std::vector<double>& sorted = values_.some;
  const std::size_t tail = sorted.size() / 500;
  const IntensityRange bulk{sorted[tail], sorted[sorted.size() - 1 - tail]};
  return bulk[0] < bulk[1] ? bulk : IntensityRange{sorted.front(), sorted.back()};
}

double SampledIntensities::share_below(double bound) const {
  const std::vector<double>& sorted = values_.some;
  return static_cast<double>(std::ranges::lower_bound(sorted, bound) - sorted.begin()) /
         static_cast<double>(sorted.size());
}

double SampledIntensities::share_above(double bound) const {
  const std::vector<double>& sorted = values_.some;
  return static_cast<double>(sorted.end() - std::ranges::upper_bound(sorted, bound)) /
         static_cast<double>(sorted.size());
}

IntensityRange SampledIntensities::range() const {
  if (empty()) return {0, 1};
  const double least = values_.least;
  const double most = values_.most;
  if (least == most) return least > 0 ? IntensityRange{0, least} : IntensityRange{least, 1};
  const auto [low, high] = bulk();
  if (low == high) return rounded_outwards(least, most);
  const double margin = (high - low) / 2;
  return rounded_outwards(std::max(least, low - margin), std::min(most, high + margin));
}

IntensityRange SampledIntensities::advice(bool may_be_of_camera) const {
  const auto [low, high] = bulk();
  // A camera's whole range suits the images that were not sampled, too.
  for (const double full : {255, 1023, 4095, 16383}) {
    if (may_be_of_camera && low >= 0 && values_.most > 1 && values_.most <= full &&
        4 * (high - low) > full)
      return {0, full};
  }
  return rounded_outwards(low, high);
}

std::string ranges_as_text(const std::vector<IntensityRange>& ranges) {
  std::vector<std::string> texts;
  texts.reserve(ranges.size());
  for (const auto& [low, high] : ranges)
    texts.push_back(fmt::format("{}{}{}", low, ranges.size() == 1 ? ',' : ':', high));
  return join(texts, ",");
}

}  // namespace residua
