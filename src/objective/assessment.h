// All that is said of a network's outputs on a split, beyond the Scores that every epoch reports.
#pragma once

#include <array>

#include "objective/confusion.h"
#include "objective/score_sheet.h"

namespace residua {

using Intervals = std::map<Metric, std::array<double, 2>>;

struct Assessment {
  Task task = Task::classify;
  /// These are the names of the classes or targets.
  std::vector<std::string> names;
  Scores scores = {};
  /// Each class or target has the metrics that have a MetricInfo::class_name.
  std::vector<Metrics> by_class = {};
  /// Only classifying has one.
  std::optional<Confusion> confusion = {};
  /// These are 95% intervals. They are empty until add_intervals() is called.
  Intervals intervals = {};
};

/// The sheet must hold at least one image. The result's `skipped_images` is left at 0.
[[nodiscard]] Assessment assess(const ScoreSheet& sheet);

/// Bootstraps the images, or whole groups if `groups`, which has an entry for each image of the
/// set, is not empty. The result depends on the sheet alone, and not on a seed or the threads.
void add_intervals(Assessment& assessment, const ScoreSheet& sheet,
                   std::span<const std::int32_t> groups);

}  // namespace residua
