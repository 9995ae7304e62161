#include "data/tools/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/parallel.h"

namespace residua {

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
  constexpr int dim = 64;  // Where 14 bits in 16 end.
  if (!deep_peak || *deep_peak <= 0) return std::nullopt;
  if (deep_brightest <= dim) {
    double white = *deep_peak;
    for (const double full : {16383, 4095, 1023, 255}) {
      if (*deep_peak > 1 && *deep_peak <= full) white = full;
    }
    return fmt::format(
        "{}: values reach only {:g}, so the images come out nearly black. Add --intensity-range "
        "0,{:g}.",
        origin, *deep_peak, white);
  }
  return std::nullopt;
}

}  // namespace residua
