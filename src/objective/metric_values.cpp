#include "objective/metric_values.h"

namespace residua {

Metrics MetricValues::defined() const {
  Metrics metrics;
  for (const MetricInfo& info : all_metrics()) {
    if (const std::optional<double>& value = (*this)[info.metric]) metrics[info.metric] = *value;
  }
  return metrics;
}

MetricValues MetricValues::mean_of(std::span<const MetricValues> classes) {
  MetricValues mean;
  for (std::size_t metric = 0; metric < count; ++metric) {
    double sum = 0;
    double terms = 0;
    for (const MetricValues& one : classes) {
      sum += one.values_[metric].value_or(0);
      terms += one.values_[metric] ? 1 : 0;
    }
    if (terms > 0) mean.values_[metric] = sum / terms;
  }
  return mean;
}

}  // namespace residua
