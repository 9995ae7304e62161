#include "data/survey.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <variant>

#include "base/error.h"
#include "base/parallel.h"

namespace residua {
namespace {

/// Each channel's mean of the pixels and of their squares, on a scale of 0 to 1.
struct Moments {
  std::array<double, 3> mean{};
  std::array<double, 3> square{};
};

struct Reading {
  Index height, width;
  bool has_colour;
  Moments rgb, grey;
  std::optional<double> deep_peak;
  int brightest;
};

Moments measure(const Image& image) {
  Moments moments;
  const auto pixels = static_cast<double>(image.height * image.width);
  for (Index c = 0; c < 3; ++c) {
    Index sum = 0;
    Index square = 0;
    for (Index i = c % image.channels; i < std::ssize(image.pixels); i += image.channels) {
      sum += image.pixels[i];
      square += Index{image.pixels[i]} * image.pixels[i];
    }
    moments.mean[c] = static_cast<double>(sum) / (255 * pixels);
    moments.square[c] = static_cast<double>(square) / (255 * 255 * pixels);
  }
  return moments;
}

PixelStatistics pool(const std::vector<Reading>& readings, Moments Reading::* kind) {
  PixelStatistics statistics;
  const auto count = static_cast<double>(readings.size());
  for (std::size_t c = 0; c < 3; ++c) {
    double mean = 0;
    double square = 0;
    for (const Reading& reading : readings) {
      mean += (reading.*kind).mean[c] / count;
      square += (reading.*kind).square[c] / count;
    }
    // The deviation is at least one level, or a constant channel would be divided by zero.
    const double deviation = std::sqrt(std::max(square - mean * mean, 1.0 / (255 * 255)));
    statistics.mean[c] = std::round(mean * 1e4) / 1e4;
    statistics.deviation[c] = std::round(deviation * 1e4) / 1e4;
  }
  return statistics;
}

std::vector<Reading> read_some(const ImageSet& set, const DecodeOptions& options) {
  const Index count = std::min<Index>(set.size(), 256);
  std::vector<std::variant<Reading, std::string>> outcomes(count);
  parallel_parts(count, [&](Index i) {
    const auto error = data_error_from([&] {
      const Image image = set.load(i * set.size() / count, options);
      outcomes[i] = Reading{image.height,
                            image.width,
                            image.channels == 3,
                            measure(image),
                            measure(with_channels(image, 1)),
                            image.deep_peak,
                            image.deep_peak ? std::ranges::max(image.pixels) : 0};
    });
    if (error) outcomes[i] = *error;
  });
  std::vector<Reading> readings;
  for (const auto& outcome : outcomes) {
    if (const auto* reading = std::get_if<Reading>(&outcome)) readings.push_back(*reading);
  }
  if (readings.empty()) fail_data("{}", std::get<std::string>(outcomes.front()));
  return readings;
}

}  // namespace

Survey survey_images(const ImageSet& set, const DecodeOptions& options) {
  const std::vector<Reading> readings = read_some(set, options);
  Survey survey{.common_height = readings.front().height,
                .common_width = readings.front().width,
                .rgb = pool(readings, &Reading::rgb),
                .grey = pool(readings, &Reading::grey)};
  for (const Reading& reading : readings) {
    if (reading.height != survey.common_height || reading.width != survey.common_width) {
      survey.common_height = survey.common_width = 0;
    }
    survey.longest_side = std::max({survey.longest_side, reading.height, reading.width});
    survey.has_colour = survey.has_colour || reading.has_colour;
    survey.deep_peak = std::max(survey.deep_peak, reading.deep_peak);
    survey.deep_brightest = std::max(survey.deep_brightest, reading.brightest);
  }
  return survey;
}

SplitCheck check_images(const ImageSet& set, const DecodeOptions& options, const Notices& notices) {
  SplitCheck check{set.format, set.numbering, set.size()};
  check.per_class.resize(set.classes.size());
  std::map<Index, std::string> errors;
  std::mutex mutex;
  ProgressCounter progress(notices, "checking images", set.size());
  parallel_parts(set.size(), [&](Index i) {
    Image image;
    const auto error = data_error_from([&] { image = set.load(i, options); });
    const int brightest = image.deep_peak ? std::ranges::max(image.pixels) : 0;
    progress.advance();
    const std::scoped_lock lock(mutex);
    if (error) {
      errors[i] = *error;
      return;
    }
    ++check.per_class[set.labels[i]];
    check.grey += image.channels == 1 ? 1 : 0;
    const auto [shorter, longer] = std::minmax(image.height, image.width);
    if (check.shortest_side == 0 || shorter < check.shortest_side) check.shortest_side = shorter;
    check.longest_side = std::max(check.longest_side, longer);
    check.deep_peak = std::max(check.deep_peak, image.deep_peak);
    check.deep_brightest = std::max(check.deep_brightest, brightest);
  });
  for (auto& [image, error] : errors) check.bad.push_back({set.name(image), std::move(error)});
  return check;
}

std::optional<std::string> intensity_warning(const std::string& origin,
                                             std::optional<double> deep_peak, int deep_brightest) {
  constexpr int dim = 64;  // This is the brightest level of 14-bit data in a 16-bit file.
  if (!deep_peak || *deep_peak <= 0 || deep_brightest > dim) return std::nullopt;
  double white = *deep_peak;
  for (const double full : {16383, 4095, 1023, 255}) {
    if (*deep_peak > 1 && *deep_peak <= full) white = full;
  }
  return fmt::format(
      "{}: values reach only {:g}, so the images come out nearly black. Add --intensity-range "
      "0,{:g}.",
      origin, *deep_peak, white);
}

}  // namespace residua
