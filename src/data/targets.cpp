#include "data/targets.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace residua {

void check_target_count(Index images, Index targets_per_image) {
  if (images * targets_per_image <= max_target_values) return;
  fail_data("{} images with {} targets each are past the limit of {} values.", format_count(images),
            format_count(targets_per_image), format_count(max_target_values),
            Remedy("Check --label-column, or leave out the rarest labels."));
}

void give_targets(ImageSet& set, Task task, TargetNaming naming, std::vector<std::string> names,
                  std::vector<double> values) {
  require(std::ssize(values) == set.size() * std::ssize(names), "each image has all targets");
  set.task = task;
  set.target_naming = naming;
  set.classes = std::move(names);
  set.targets = std::move(values);
  set.numbering.reset();
  set.unlabelled = false;
  for (Index i = 0; i < set.size(); ++i) {
    const bool has_none =
        std::ranges::all_of(set.targets_of(i), [](double value) { return std::isnan(value); });
    set.labels[i] = has_none ? no_label : 0;
  }
}

bool are_labelled_alike(const ImageSet& first_set, Index first, const ImageSet& second_set,
                        Index second) {
  return first_set.labels[first] == second_set.labels[second] &&
         std::ranges::equal(
             first_set.targets_of(first), second_set.targets_of(second),
             [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); });
}

std::string describe_label(const ImageSet& set, Index label, std::span<const double> values) {
  if (set.task == Task::classify) return set.classes[label];
  std::vector<std::string> parts;
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (set.task == Task::regression && !std::isnan(values[k]))
      parts.push_back(fmt::format("{}={:g}", set.classes[k], values[k]));
    if (set.task == Task::multilabel && values[k] == 1) parts.push_back(set.classes[k]);
  }
  return parts.empty() ? "(none)" : join(parts, "|");
}

std::vector<TargetStatistics> target_statistics(const ImageSet& set) {
  std::vector<TargetStatistics> all(set.targets_per_image());
  std::vector<double> sums(all.size());
  for (Index i = 0; i < set.size() && !all.empty(); ++i) {
    const std::span<const double> values = set.targets_of(i);
    for (std::size_t k = 0; k < all.size(); ++k) {
      if (std::isnan(values[k])) continue;
      ++all[k].known;
      all[k].positives += values[k] == 1 ? 1 : 0;
      all[k].minimum = std::fmin(all[k].minimum, values[k]);
      all[k].maximum = std::fmax(all[k].maximum, values[k]);
      sums[k] += values[k];
    }
  }
  for (std::size_t k = 0; k < all.size(); ++k) {
    all[k].missing = set.size() - all[k].known;
    if (all[k].known > 0) all[k].mean = sums[k] / static_cast<double>(all[k].known);
  }
  return all;
}

}  // namespace residua
