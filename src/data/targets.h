// The targets of a set for multi-label or regression: giving them to it, and describing them.
#pragma once

#include "data/image_set.h"

namespace residua {

/// Targets are held densely, in eight bytes each.
inline constexpr Index max_target_values = Index{1} << 28;
/// A target must fit a float, as which the network's outputs are reported.
inline constexpr double max_target_magnitude = 1e38;
inline constexpr double missing_target = std::numeric_limits<double>::quiet_NaN();

/// Refuses targets past the limit, before they take memory. Its data error names no file.
void check_target_count(Index images, Index targets_per_image);

/// `values` has a row for each image. An image whose targets are all missing gets `no_label`.
void give_targets(ImageSet& set, Task task, TargetNaming naming, std::vector<std::string> names,
                  std::vector<double> values);

/// Tells whether two images have the same label, or the same targets with the same ones missing.
[[nodiscard]] bool are_labelled_alike(const ImageSet& first_set, Index first,
                                      const ImageSet& second_set, Index second);

/// Words what an image is labelled with, as in "cat", "miner|rust" or "severity=3".
[[nodiscard]] std::string describe_label(const ImageSet& set, Index label,
                                         std::span<const double> values);
[[nodiscard]] inline std::string describe_label(const ImageSet& set, Index image) {
  return describe_label(set, set.labels[image], set.targets_of(image));
}

/// One target over all images of a set.
struct TargetStatistics {
  Index known = 0;
  Index missing = 0;
  /// This counts the values that are 1.
  Index positives = 0;
  /// These are NaN if no value is known.
  double minimum = missing_target;
  double maximum = missing_target;
  double mean = missing_target;

  [[nodiscard]] bool varies() const { return minimum < maximum; }
};

/// Returns an entry for each target, and none for a set of classes.
[[nodiscard]] std::vector<TargetStatistics> target_statistics(const ImageSet& set);

}  // namespace residua
