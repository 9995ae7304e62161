#include "objective/plots.h"

#include <algorithm>
#include <cmath>

namespace residua {
namespace {

/// The choice depends on the truth alone, so that results on one split can be drawn together.
std::vector<Index> plotted_classes(const Assessment& assessment) {
  const std::vector<Index>& images = assessment.images_by_class;
  std::vector<Index> labels;
  for (Index label = 0; label < std::ssize(images); ++label) {
    if (images[label] > 0) labels.push_back(label);
  }
  std::ranges::sort(labels, {}, [&](Index label) { return std::pair(-images[label], label); });
  labels.resize(std::min(std::ssize(labels), Assessment::most_plots));
  return labels;
}

/// Drops the points that move the curve by less than a chart shows, and those within a straight
/// horizontal or vertical stretch.
Points thinned(const Points& curve) {
  constexpr double resolution = 0.005;
  const auto is_near = [](const std::array<double, 2>& a, const std::array<double, 2>& b) {
    return std::abs(a[0] - b[0]) < resolution && std::abs(a[1] - b[1]) < resolution;
  };
  Points kept;
  for (std::size_t i = 0; i < curve.size(); ++i) {
    if (i > 0 && i + 1 < curve.size()) {
      const auto in_line = [&](int axis) {
        return kept.back()[axis] == curve[i][axis] && curve[i][axis] == curve[i + 1][axis];
      };
      if (in_line(0) || in_line(1) || is_near(kept.back(), curve[i + 1])) continue;
    }
    kept.push_back(curve[i]);
  }
  return kept;
}

/// The mean of several curves' heights, at evenly spaced x from 0 to 1.
class MeanCurve {
 public:
  void add(const Points& curve) {
    if (curve.empty()) return;
    ++curves_;
    std::size_t last = 0;
    for (Index step = 0; step <= steps; ++step) {
      const double x = static_cast<double>(step) / steps;
      while (last + 1 < curve.size() && curve[last + 1][0] <= x) ++last;
      const auto& [x0, y0] = curve[last];
      const auto& [x1, y1] = curve[std::min(last + 1, curve.size() - 1)];
      sums_[step] += x1 > x0 ? std::lerp(y0, y1, (x - x0) / (x1 - x0)) : y0;
    }
  }

  [[nodiscard]] Points points() const {
    Points mean;
    for (Index step = 0; curves_ > 0 && step <= steps; ++step)
      mean.push_back({static_cast<double>(step) / steps, sums_[step] / curves_});
    return thinned(mean);
  }

 private:
  static constexpr Index steps = 200;
  std::array<double, steps + 1> sums_ = {};
  double curves_ = 0;
};

struct RatedMistake {
  double severity = 0;
  Mistake mistake = {};
};

/// Errors in different targets are compared in units of their RMSE.
std::optional<RatedMistake> worst_in_row(const Assessment& assessment, const ScoreSheet::Row& row) {
  if (assessment.task == Task::classify) {
    const ScoreSheet::Choice& choice = row.choice;
    if (choice.predicted == choice.label) return std::nullopt;
    return RatedMistake{choice.predicted_probability,
                        {row.sample, choice.predicted, static_cast<double>(choice.label),
                         choice.predicted_probability}};
  }
  std::optional<RatedMistake> worst;
  for (Index i = 0; i < std::ssize(row.values); ++i) {
    const double truth = row.targets[i];
    const double value = row.values[i];
    if (std::isnan(truth) || value == truth) continue;
    if (assessment.task == Task::multilabel && predicts_label(value) == (truth > 0)) continue;
    const double unit =
        assessment.task == Task::regression ? assessment.by_class[i].at(Metric::rmse) : 1;
    const double severity = std::abs(value - truth) / unit;
    if (!worst || severity > worst->severity)
      worst = RatedMistake{severity, {row.sample, row.output_at(i), truth, value}};
  }
  return worst;
}

}  // namespace

void add_curves(Assessment& assessment, const LabelScorer& scorer) {
  if (!assessment.scores.metrics.contains(Metric::mean_average_precision)) return;
  const std::vector<Index> plotted = plotted_classes(assessment);
  MeanCurve roc;
  MeanCurve precision_recall;
  for (Index label = 0; label < std::ssize(assessment.names); ++label) {
    const Curves curves = scorer.curves(label);
    roc.add(curves.roc);
    precision_recall.add(curves.precision_recall);
    if (std::ranges::find(plotted, label) != plotted.end())
      assessment.curves[label] = {thinned(curves.roc), thinned(curves.precision_recall)};
  }
  assessment.mean_curves = {roc.points(), precision_recall.points()};
  Points& mean_roc = assessment.mean_curves.roc;
  if (!mean_roc.empty() && mean_roc.front()[1] > 0) mean_roc.insert(mean_roc.begin(), {0, 0});
}

void add_scatter(Assessment& assessment, const ScoreSheet& sheet) {
  constexpr Index most_points = 500;
  const std::vector<const ScoreSheet::Row*> rows = sheet.rows();
  for (const Index target : plotted_classes(assessment)) {
    Points all;
    for (const ScoreSheet::Row* row : rows) {
      if (!std::isnan(row->targets[target]))
        all.push_back({row->targets[target], row->values[target]});
    }
    // Even steps through the sorted true values sample their whole range.
    std::ranges::stable_sort(all, {}, [](const std::array<double, 2>& point) { return point[0]; });
    const Index count = std::min(std::ssize(all), most_points);
    for (Index i = 0; i < count; ++i)
      assessment.scatter[target].push_back(all[(2 * i + 1) * std::ssize(all) / (2 * count)]);
  }
}

void add_mistakes(Assessment& assessment, const ScoreSheet& sheet) {
  std::vector<RatedMistake> all;
  for (const ScoreSheet::Row* row : sheet.rows()) {
    if (std::optional<RatedMistake> worst = worst_in_row(assessment, *row))
      all.push_back(std::move(*worst));
  }
  const auto end = all.begin() + std::min(std::ssize(all), Assessment::most_mistakes);
  std::ranges::partial_sort(all, end, {}, [](const RatedMistake& rated) {
    return std::pair(-rated.severity, rated.mistake.sample);
  });
  for (auto rated = all.begin(); rated != end; ++rated)
    assessment.mistakes.push_back(std::move(rated->mistake));
}

}  // namespace residua
