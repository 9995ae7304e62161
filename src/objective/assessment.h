// All that is said of a network's outputs on a split, beyond the Scores that every epoch reports.
// docs/metrics.md defines each metric.
#pragma once

#include <array>

#include "base/files.h"
#include "objective/confusion.h"
#include "objective/score_sheet.h"

namespace residua {

using Intervals = std::map<Metric, std::array<double, 2>>;

/// A few hundred points at most, each an x and a y.
using Points = std::vector<std::array<double, 2>>;

/// The ROC curve has the false and the true positive rate, and the other recall and precision.
/// Either is empty if the metric that is its area is undefined.
struct Curves {
  Points roc = {};
  Points precision_recall = {};
};

/// An image that the network got wrong. It appears once, with its worst label or target.
struct Mistake {
  Index sample = 0;
  /// This is the predicted class, or the label or target that is wrong.
  Index output = 0;
  /// This is the number of the true class, 0 or 1 for a label, or a target's true value.
  double truth = 0;
  /// This is the probability of `output`, or a regression's prediction.
  double value = 0;
  /// assess() leaves these two empty, for a caller that has the images. The thumbnail is a JPEG.
  std::string path = {};
  Bytes thumbnail = {};
};

struct Assessment {
  static constexpr Index most_mistakes = 12;
  /// So many classes or targets have curves or points: those with the most images.
  static constexpr Index most_plots = 12;
  /// With fewer images than this, or fewer groups, there are no intervals.
  static constexpr Index least_groups = 5;

  Task task = Task::classify;
  /// These are the names of the classes or targets.
  std::vector<std::string> names;
  Scores scores = {};
  /// Each class or target has the metrics that have a MetricInfo::class_name.
  std::vector<Metrics> by_class = {};
  /// So many images are in each class, have each label, or have a value for each target.
  std::vector<Index> images_by_class = {};
  /// Only classifying has one.
  std::optional<Confusion> confusion = {};
  /// These are 95% intervals. They are empty until add_intervals() is called.
  Intervals intervals = {};
  /// add_intervals() sets this to the number of groups that it resampled, if it was given any.
  std::optional<Index> groups = {};
  /// The first curves are the mean over all classes, and the others are those of single classes.
  Curves mean_curves = {};
  std::map<Index, Curves> curves = {};
  /// A regression's targets have pairs of a true and a predicted value, for a sample of the images.
  std::map<Index, Points> scatter = {};
  /// These are the most confident mistakes, or a regression's largest errors, the worst first.
  std::vector<Mistake> mistakes = {};
};

/// The sheet must hold at least one image. The result's `skipped_images` is left at 0. It is a data
/// error if the images' targets leave every metric undefined.
[[nodiscard]] Assessment assess(const ScoreSheet& sheet);

/// Bootstraps the images, or whole groups if `groups`, which has an entry for each image of the
/// set, is not empty. The result depends on the sheet alone, and not on a seed or the threads.
void add_intervals(Assessment& assessment, const ScoreSheet& sheet,
                   std::span<const std::int32_t> groups);

}  // namespace residua
