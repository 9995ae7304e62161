// The metrics of classifying and of multi-label, which both judge each class against the rest.
// The images are sorted once, after which any weighting of them takes one pass.
#pragma once

#include "objective/assessment.h"
#include "objective/metric_values.h"

namespace residua {

/// An image that is not in the sheet, which the bootstrap adds. It belongs to the class `label`.
struct PseudoImage {
  double weight = 0;
  Index label = 0;
  /// If this is set, the image ranks last in its own class and first in this one. Otherwise it is
  /// predicted correctly, and ranks first in its own.
  std::optional<Index> taken_for = {};
};

class LabelScorer {
 public:
  static constexpr Index calibration_bins = 15;

  explicit LabelScorer(const ScoreSheet& sheet);

  [[nodiscard]] std::vector<MetricValues> by_class(RowWeights weights,
                                                   const PseudoImage& extra = {}) const;
  /// Returns every metric but the calibration error.
  [[nodiscard]] MetricValues overall(RowWeights weights, const PseudoImage& extra = {}) const;
  /// Returns each bin's frequency minus its mean probability, times its share of the images, so
  /// that their magnitudes add up to the calibration error. It is empty if that is undefined.
  [[nodiscard]] std::vector<double> calibration_gaps(RowWeights weights) const;

  /// Counts the images that are in a class, or that have a label.
  [[nodiscard]] Index positives(Index label) const;
  /// Returns a class's curves, with a point for each threshold.
  [[nodiscard]] Curves curves(Index label) const;
  /// Counts each row's wrong answers.
  [[nodiscard]] std::vector<double> errors_by_row() const;

 private:
  using Rows = std::vector<std::int32_t>;

  struct Ranked {
    std::int32_t row;
    bool positive;
    /// The next image has a lower probability.
    bool ends_tie;
  };

  /// One class against the rest.
  struct Column {
    Rows true_positives, false_positives, false_negatives, missing;
    /// The probability falls along this, and it ends with the last tie that has a positive. The
    /// images after that, which are most of them for a good network, matter only by their total.
    std::vector<Ranked> ranking;
  };

  /// A probability that the calibration error judges.
  struct Forecast {
    std::int32_t row;
    std::int32_t bin;
    /// This is the outcome, 0 or 1, minus the probability.
    double gap;
  };

  void read_choices(const std::vector<const ScoreSheet::Row*>& rows);
  void read_labels(const std::vector<const ScoreSheet::Row*>& rows);
  void rank(Index label, const std::vector<const ScoreSheet::Row*>& rows);
  [[nodiscard]] bool has_negatives(Index label) const;
  [[nodiscard]] MetricValues of_class(Index label, RowWeights weights, double total,
                                      const PseudoImage& extra) const;

  Task task_;
  bool complete_;
  Index rows_;
  std::vector<Column> columns_;
  Rows top1_misses_, top5_misses_;
  /// Classifying has one list, of the predicted classes. Multi-label has one for each label.
  std::vector<std::vector<Forecast>> forecasts_;
};

}  // namespace residua
