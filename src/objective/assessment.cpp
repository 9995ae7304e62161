#include "objective/assessment.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "objective/label_scorer.h"
#include "objective/plots.h"
#include "objective/regression_scorer.h"

namespace residua {
namespace {

void assess_labels(Assessment& assessment, const ScoreSheet& sheet, RowWeights ones) {
  const LabelScorer scorer(sheet);
  assessment.scores.metrics = scorer.overall(ones).defined();
  for (const double gap : scorer.calibration_gaps(ones))
    assessment.scores.metrics[Metric::calibration_error] += std::abs(gap);
  for (const MetricValues& values : scorer.by_class(ones)) {
    assessment.images_by_class.push_back(scorer.positives(std::ssize(assessment.by_class)));
    assessment.by_class.push_back(values.defined());
  }
  add_curves(assessment, scorer);
  if (sheet.task() != Task::classify) return;
  assessment.confusion = Confusion{sheet.names()};
  for (const ScoreSheet::Row* row : sheet.rows())
    ++assessment.confusion->counts[{row->choice.label, row->choice.predicted}];
}

void assess_regression(Assessment& assessment, const ScoreSheet& sheet, RowWeights ones) {
  const RegressionScorer scorer(sheet);
  assessment.scores.metrics = scorer.overall(ones).defined();
  for (const MetricValues& values : scorer.by_class(ones)) {
    assessment.images_by_class.push_back(scorer.images(std::ssize(assessment.by_class)));
    assessment.by_class.push_back(values.defined());
  }
  add_scatter(assessment, sheet);
}

/// The choice depends on the truth alone, so that it is the same in every epoch of a run.
Metric headline_of(const Assessment& assessment, bool complete) {
  if (assessment.task == Task::regression) return Metric::mae;
  std::vector<Index> sizes = assessment.images_by_class;
  std::erase(sizes, 0);
  if (assessment.task == Task::multilabel) {
    if (sizes.empty()) return Metric::calibration_error;
    return complete ? Metric::mean_average_precision : Metric::macro_f1;
  }
  const auto [smallest, largest] = std::ranges::minmax(sizes);
  return largest > 2 * smallest ? Metric::balanced_accuracy : Metric::top1;
}

}  // namespace

Assessment assess(const ScoreSheet& sheet) {
  require(sheet.size() > 0, "a score sheet holds an image");
  Assessment assessment{sheet.task(), sheet.names()};
  Scores& scores = assessment.scores;
  scores.images = sheet.size();
  for (const ScoreSheet::Row* row : sheet.rows()) scores.loss += row->loss;
  scores.loss /= static_cast<double>(scores.images);

  const std::vector<double> ones(sheet.size(), 1);
  (sheet.task() == Task::regression ? assess_regression : assess_labels)(assessment, sheet, ones);
  scores.headline = headline_of(assessment, sheet.complete());
  if (!scores.metrics.contains(scores.headline)) {
    fail_data("none of the images to score has a {}, so there is nothing to measure.",
              sheet.task() == Task::regression ? "value for a target" : "label",
              Remedy("Fill in their targets, or score other images."));
  }
  add_mistakes(assessment, sheet);
  return assessment;
}

}  // namespace residua
