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
  std::vector<double> mean;
  std::vector<double> square;
};

struct Observation {
  Index height, width;
  bool has_colour;
  Moments decoded, grey;
  PixelAudit audit;
};

Moments measure(const Image& image) {
  Moments moments;
  const auto pixels = static_cast<double>(image.height * image.width);
  visit_samples(image, [&]<class Sample>(std::span<const Sample> levels) {
    using Sum = std::conditional_t<std::is_integral_v<Sample>, Index, double>;
    for (Index c = 0; c < PixelStatistics::entries_for(image.channels); ++c) {
      Sum sum = 0;
      Sum square = 0;
      for (Index i = c % image.channels; i < std::ssize(levels); i += image.channels) {
        sum += levels[i];
        square += Sum{levels[i]} * levels[i];
      }
      moments.mean.push_back(static_cast<double>(sum) / (255 * pixels));
      moments.square.push_back(static_cast<double>(square) / (255 * 255 * pixels));
    }
  });
  return moments;
}

PixelStatistics pool(const std::vector<Observation>& observations, Moments Observation::* kind) {
  const std::size_t entries = (observations.front().*kind).mean.size();
  PixelStatistics statistics{std::vector<double>(entries), std::vector<double>(entries)};
  const auto count = static_cast<double>(observations.size());
  for (std::size_t c = 0; c < entries; ++c) {
    double mean = 0;
    double square = 0;
    for (const Observation& observation : observations) {
      mean += (observation.*kind).mean[c] / count;
      square += (observation.*kind).square[c] / count;
    }
    // The deviation is at least one level, or a constant channel would be divided by zero.
    const double deviation = std::sqrt(std::max(square - mean * mean, 1.0 / (255 * 255)));
    statistics.mean[c] = std::round(mean * 1e4) / 1e4;
    statistics.deviation[c] = std::round(deviation * 1e4) / 1e4;
  }
  return statistics;
}

std::vector<Observation> read_some(const ImageSet& set, const DecodeOptions& options) {
  const Index count = std::min(set.size(), surveyed_images);
  std::vector<std::variant<Observation, std::string>> outcomes(count);
  parallel_parts(count, [&](Index i) {
    const auto error = data_error_from([&] {
      const Image image = set.load(i * set.size() / count, options);
      outcomes[i] =
          Observation{image.height,
                      image.width,
                      image.channels == 3,
                      measure(image),
                      measure(is_grey_or_rgb(image.channels) ? with_channels(image, 1) : image),
                      PixelAudit(image)};
    });
    if (error) outcomes[i] = *error;
  });
  std::vector<Observation> observations;
  for (const auto& outcome : outcomes) {
    if (const auto* observation = std::get_if<Observation>(&outcome))
      observations.push_back(*observation);
  }
  if (observations.empty()) fail_data("{}", std::get<std::string>(outcomes.front()));
  return observations;
}

/// Returns nothing for a damaged image.
std::optional<Storage> storage_of_image(const ImageSet& set, Index sample, Background background) {
  Image image;
  const auto fails = [&](const DecodeOptions& options) {
    return data_error_from([&] { image = set.load(sample, options); }).has_value();
  };
  const bool is_grey_or_colour = !fails({.background = background});
  if (!is_grey_or_colour && fails(first_band_only())) return std::nullopt;
  const SampleLayout& layout = image.losses.layout;
  // GDAL and tifffile mark a fourth band as alpha whatever it holds. In eight bits it may well be.
  const bool has_more_data = !is_grey_or_colour || (image.losses.dropped_band > 0 &&
                                                    (!layout.has_alpha || layout.is_deep()));
  return Storage{has_more_data ? layout.bands : 3, layout.is_deep(), layout.has_pages};
}

}  // namespace

Storage storage_of(const ImageSet& set, Background background) {
  std::vector<std::optional<Storage>> all(std::min<Index>(set.size(), 32));
  parallel_parts(std::ssize(all), [&](Index i) {
    all[i] = storage_of_image(set, i * set.size() / std::ssize(all), background);
  });
  std::erase(all, std::nullopt);
  if (all.empty()) return {};
  std::map<Index, Index> with_bands;
  Index deep = 0;
  Index paged = 0;
  for (const std::optional<Storage>& one : all) {
    ++with_bands[one->bands];
    deep += one->is_deep ? 1 : 0;
    paged += one->has_pages ? 1 : 0;
  }
  return {std::ranges::max_element(with_bands, {}, [](auto entry) { return entry.second; })->first,
          10 * deep >= std::ssize(all), 2 * paged > std::ssize(all)};
}

Survey survey_images(const ImageSet& set, const DecodeOptions& options) {
  const std::vector<Observation> observations = read_some(set, options);
  Survey survey{.common_height = observations.front().height,
                .common_width = observations.front().width,
                .decoded = pool(observations, &Observation::decoded),
                .grey = pool(observations, &Observation::grey)};
  for (const Observation& observation : observations) {
    if (observation.height != survey.common_height || observation.width != survey.common_width) {
      survey.common_height = survey.common_width = 0;
    }
    survey.longest_side = std::max({survey.longest_side, observation.height, observation.width});
    survey.has_colour = survey.has_colour || observation.has_colour;
    survey.audit.add(observation.audit);
  }
  return survey;
}

SplitCheck check_images(const ImageSet& set, const DecodeOptions& options, const Notices& notices) {
  SplitCheck check{set.size()};
  check.per_class.resize(set.classes.size());
  check.contents.resize(set.size());
  std::map<Index, std::string> errors;
  std::mutex mutex;
  ProgressCounter progress(notices, "checking images", set.size());
  parallel_parts(set.size(), [&](Index i) {
    Image image;
    const auto error = data_error_from([&] {
      StoredImage stored = set.read_labelled(i);
      const std::uint64_t key = key_of(stored);
      image = set.decode(i, std::move(stored), options);
      check.contents[i] = key;
    });
    const PixelAudit audit = error ? PixelAudit() : PixelAudit(image);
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
    check.audit.add(audit);
  });
  for (auto& [image, error] : errors) check.bad.push_back({set.name(image), std::move(error)});
  return check;
}

PixelAudit audit_some_images(const ImageSet& set, const DecodeOptions& options, Index most) {
  std::vector<PixelAudit> audits(std::min(set.size(), most));
  parallel_parts(std::ssize(audits), [&](Index i) {
    std::ignore = data_error_from(
        [&] { audits[i] = PixelAudit(set.load(i * set.size() / std::ssize(audits), options)); });
  });
  PixelAudit all;
  for (const PixelAudit& audit : audits) all.add(audit);
  return all;
}

}  // namespace residua
