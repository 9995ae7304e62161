#pragma once

#include <array>
#include <span>

#include "objective/metric.h"

namespace residua {

/// Holds what Metrics holds, without allocating, as the bootstrap makes millions of these.
class MetricValues {
 public:
  std::optional<double>& operator[](Metric metric) { return values_[static_cast<int>(metric)]; }
  const std::optional<double>& operator[](Metric metric) const {
    return values_[static_cast<int>(metric)];
  }

  [[nodiscard]] Metrics defined() const;
  /// Averages each metric over the classes or targets for which it is defined.
  [[nodiscard]] static MetricValues mean_of(std::span<const MetricValues> classes);

 private:
  static constexpr std::size_t count = static_cast<std::size_t>(Metric::r2) + 1;
  std::array<std::optional<double>, count> values_ = {};
};

/// Each row of a score sheet has one, in the order of ScoreSheet::rows(). All are above zero, so
/// the same metrics are defined under any weights.
using RowWeights = std::span<const double>;

}  // namespace residua
