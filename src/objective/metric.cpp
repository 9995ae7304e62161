#include "objective/metric.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace residua {

const std::vector<MetricInfo>& all_metrics() {
  using enum Metric;
  using enum Prominence;
  static const std::vector<MetricInfo> table{
      {top1, "top1", "top-1", "", "", true, true, first_line},
      {top5, "top5", "top-5", "", "", true, true, first_line},
      {balanced_accuracy, "balanced_accuracy", "balanced accuracy", "", "", true, true,
       second_line},
      {macro_precision, "macro_precision", "macro precision", "precision", "precision", true, true},
      {macro_recall, "macro_recall", "macro recall", "recall", "recall", true, true},
      {macro_f1, "macro_f1", "macro F1", "f1", "F1", true, true, second_line},
      {auc, "auc", "AUC", "auc", "AUC", false, true, second_line},
      {mean_average_precision, "mean_average_precision", "mean average precision",
       "average_precision", "average precision", false, true},
      {calibration_error, "calibration_error", "calibration error", "", "", true, false},
      {mae, "mae", "MAE", "mae", "MAE", false, false},
      {rmse, "rmse", "RMSE", "rmse", "RMSE", false, false, second_line},
      {r2, "r2", "R²", "r2", "R²", false, true, second_line}};
  return table;
}

const MetricInfo& info_of(Metric metric) { return all_metrics()[static_cast<std::size_t>(metric)]; }

std::optional<Metric> metric_named(std::string_view name) {
  const auto found = std::ranges::find(all_metrics(), name, &MetricInfo::name);
  return found == all_metrics().end() ? std::nullopt : std::optional(found->metric);
}

std::vector<Metric> metrics_of(Task task, Index outputs) {
  using enum Metric;
  if (task == Task::regression) return {mae, rmse, r2};
  std::vector metrics{macro_precision,        macro_recall,     macro_f1, auc,
                      mean_average_precision, calibration_error};
  if (task == Task::multilabel) return metrics;
  metrics.insert(metrics.begin(), {top1, top5, balanced_accuracy});
  // With five classes or fewer, every answer is among the first five.
  if (outputs <= 5) std::erase(metrics, top5);
  return metrics;
}

Metric class_form_of(Metric headline) {
  return info_of(headline).class_name.empty() ? Metric::macro_recall : headline;
}

std::string format_metric(Metric metric, double value) {
  if (info_of(metric).is_percentage) return fmt::format("{:.2f}%", 100 * value);
  // Four significant digits would end 1234 with a point, and give 12345 an exponent.
  if (std::abs(value) >= 999.95 && std::abs(value) < 1e9) return fmt::format("{:.0f}", value);
  return fmt::format("{:#.4g}", value);
}

}  // namespace residua
