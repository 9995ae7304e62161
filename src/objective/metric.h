// The metrics, each declared once. A sink prints whichever it is given, by what this table says.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/index.h"
#include "objective/task.h"

namespace residua {

/// Results list metrics in this order.
enum class Metric {
  top1,
  top5,
  balanced_accuracy,
  macro_precision,
  macro_recall,
  macro_f1,
  auc,
  mean_average_precision,
  calibration_error,
  mae,
  rmse,
  r2,
};

/// A metric that does not apply, or that the images leave undefined, is absent.
using Metrics = std::map<Metric, double>;

/// Where a summary of a line or two puts a metric that is not its headline.
enum class Prominence { first_line, second_line, left_out };

struct MetricInfo {
  Metric metric;
  /// The key in JSON and the value of --best-by, such as macro_f1, and the words for people.
  std::string_view name, title;
  /// The same two for one class or target, such as f1. They are empty if it has no such form.
  std::string_view class_name, class_title;
  bool is_percentage;
  bool higher_is_better;
  Prominence prominence = Prominence::left_out;
};

[[nodiscard]] const std::vector<MetricInfo>& all_metrics();
[[nodiscard]] const MetricInfo& info_of(Metric metric);
[[nodiscard]] std::optional<Metric> metric_named(std::string_view name);
/// Lists the metrics of a task with so many outputs.
[[nodiscard]] std::vector<Metric> metrics_of(Task task, Index outputs);
/// Returns the metric by which single classes are ranked, if `headline` leads the summary.
[[nodiscard]] Metric class_form_of(Metric headline);
/// Words a value as in "93.21%" or "0.4132".
[[nodiscard]] std::string format_metric(Metric metric, double value);

/// How well a network did on a split.
struct Scores {
  Index images = 0;
  Index skipped_images = 0;
  double loss = 0;
  Metrics metrics = {};
  /// The metric that a summary leads with. It is always among `metrics`.
  Metric headline = Metric::top1;
};

}  // namespace residua
