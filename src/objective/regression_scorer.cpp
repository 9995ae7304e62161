#include "objective/regression_scorer.h"

#include <cmath>

namespace residua {

RegressionScorer::RegressionScorer(const ScoreSheet& sheet) : targets_(sheet.names().size()) {
  Index position = 0;
  for (const ScoreSheet::Row* row : sheet.rows()) {
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      const double truth = row->targets[i];
      if (std::isnan(truth)) continue;
      Target& target = targets_[i];
      target.samples.push_back({position, truth, row->values[i] - truth});
      target.varies = target.varies || truth != target.samples.front().truth;
    }
    ++position;
  }
}

RegressionScorer::Moments RegressionScorer::moments_of(const Target& target, RowWeights weights) {
  Moments sums;
  for (const auto& [row, truth, error] : target.samples) {
    sums.weight += weights[row];
    sums.truth += weights[row] * truth;
    sums.absolute_error += weights[row] * std::abs(error);
    sums.squared_error += weights[row] * error * error;
  }
  // A second pass keeps the variance exact for values far from zero, such as years.
  const double mean = sums.truth / sums.weight;
  for (const auto& [row, truth, error] : target.samples)
    sums.variance += weights[row] * (truth - mean) * (truth - mean);
  return {sums.weight, mean, sums.variance / sums.weight, sums.absolute_error / sums.weight,
          sums.squared_error / sums.weight};
}

std::vector<MetricValues> RegressionScorer::by_class(RowWeights weights) const {
  std::vector<MetricValues> values(targets_.size());
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    if (targets_[i].samples.empty()) continue;
    const Moments moments = moments_of(targets_[i], weights);
    values[i][Metric::mae] = moments.absolute_error;
    values[i][Metric::rmse] = std::sqrt(moments.squared_error);
    if (targets_[i].varies) values[i][Metric::r2] = 1 - moments.squared_error / moments.variance;
  }
  return values;
}

std::vector<double> RegressionScorer::influences(Metric metric, RowWeights weights) const {
  std::vector<double> slopes(weights.size());
  double terms = 0;
  for (const Target& target : targets_) {
    if (target.samples.empty() || (metric == Metric::r2 && !target.varies)) continue;
    ++terms;
    const Moments mean = moments_of(target, weights);
    if (mean.squared_error == 0) continue;
    for (const auto& [row, truth, error] : target.samples) {
      double slope = std::abs(error) - mean.absolute_error;
      if (metric == Metric::rmse) {
        slope = (error * error - mean.squared_error) / (2 * std::sqrt(mean.squared_error));
      } else if (metric == Metric::r2) {
        const double spread = (truth - mean.truth) * (truth - mean.truth) / mean.variance;
        slope = (mean.squared_error * spread - error * error) / mean.variance;
      }
      slopes[row] += slope / mean.weight;
    }
  }
  for (double& slope : slopes) slope /= terms;
  return slopes;
}

}  // namespace residua
