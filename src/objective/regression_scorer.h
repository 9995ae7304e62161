#pragma once

#include "objective/assessment.h"
#include "objective/metric_values.h"

namespace residua {

/// The metrics of a regression, under any weighting of the images.
class RegressionScorer {
 public:
  explicit RegressionScorer(const ScoreSheet& sheet);

  [[nodiscard]] std::vector<MetricValues> by_class(RowWeights weights) const;
  [[nodiscard]] MetricValues overall(RowWeights weights) const {
    return MetricValues::mean_of(by_class(weights));
  }
  /// Returns the derivative of one of overall()'s metrics by the weight of each row.
  [[nodiscard]] std::vector<double> influences(Metric metric, RowWeights weights) const;

  /// Counts the images that have a value for a target.
  [[nodiscard]] Index images(Index target) const { return std::ssize(targets_[target].samples); }

 private:
  struct Sample {
    Index row;
    double truth;
    double error;
  };

  struct Target {
    std::vector<Sample> samples;
    /// R² is undefined unless the true values differ.
    bool varies = false;
  };

  /// These are weighted means over a target's samples, but for the first, which is their total.
  struct Moments {
    double weight = 0;
    double truth = 0;
    double variance = 0;
    double absolute_error = 0;
    double squared_error = 0;
  };

  [[nodiscard]] static Moments moments_of(const Target& target, RowWeights weights);

  std::vector<Target> targets_;
};

}  // namespace residua
