#include "objective/label_scorer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel.h"

namespace residua {
namespace {

double weight_of_rows(std::span<const std::int32_t> rows, RowWeights weights) {
  double sum = 0;
  for (const std::int32_t row : rows) sum += weights[row];
  return sum;
}

/// A bin includes its upper edge. The edges are rounded as numpy.linspace rounds them, which
/// decides the bin of a probability such as 1/3.
std::int32_t calibration_bin(double probability) {
  constexpr double width = 1.0 / LabelScorer::calibration_bins;
  std::int32_t bin = 0;
  while (bin + 1 < LabelScorer::calibration_bins && probability > (bin + 1) * width) ++bin;
  return bin;
}

/// Sums the areas under both curves while the threshold falls.
struct CurveAreas {
  /// Passes images that share one probability.
  void pass(double tied_positives, double tied_negatives) {
    if (tied_positives > 0) {
      misordered_pairs += tied_positives * (negatives + tied_negatives / 2);
      positives += tied_positives;
      precisions += tied_positives * (positives / (positives + negatives + tied_negatives));
    }
    negatives += tied_negatives;
  }

  double positives = 0;
  double negatives = 0;
  /// These are sums over the positives: of the negatives before each, and of the precision there.
  double misordered_pairs = 0;
  double precisions = 0;
};

}  // namespace

LabelScorer::LabelScorer(const ScoreSheet& sheet)
    : task_(sheet.task()),
      complete_(sheet.complete()),
      rows_(sheet.size()),
      columns_(sheet.names().size()) {
  const std::vector<const ScoreSheet::Row*> rows = sheet.rows();
  if (task_ == Task::classify) {
    read_choices(rows);
  } else {
    read_labels(rows);
  }
  if (complete_) parallel_parts(std::ssize(columns_), [&](Index label) { rank(label, rows); });
}

void LabelScorer::read_choices(const std::vector<const ScoreSheet::Row*>& rows) {
  forecasts_.resize(1);
  for (std::int32_t row = 0; row < rows_; ++row) {
    const ScoreSheet::Choice& choice = rows[row]->choice;
    const bool right = choice.predicted == choice.label;
    if (right) {
      columns_[choice.label].true_positives.push_back(row);
    } else {
      columns_[choice.label].false_negatives.push_back(row);
      columns_[choice.predicted].false_positives.push_back(row);
      top1_misses_.push_back(row);
    }
    if (choice.place >= 5) top5_misses_.push_back(row);
    forecasts_[0].push_back({row, calibration_bin(choice.predicted_probability),
                             (right ? 1 : 0) - choice.predicted_probability});
  }
}

void LabelScorer::read_labels(const std::vector<const ScoreSheet::Row*>& rows) {
  if (complete_) forecasts_.resize(columns_.size());
  for (std::int32_t row = 0; row < rows_; ++row) {
    for (Index i = 0; i < std::ssize(rows[row]->values); ++i) {
      const double probability = rows[row]->values[i];
      const double target = rows[row]->targets[i];
      Column& column = columns_[rows[row]->output_at(i)];
      if (std::isnan(target)) {
        column.missing.push_back(row);
        continue;
      }
      if (predicts_label(probability)) {
        (target > 0 ? column.true_positives : column.false_positives).push_back(row);
      } else if (target > 0) {
        column.false_negatives.push_back(row);
      }
      if (complete_)
        forecasts_[i].push_back({row, calibration_bin(probability), target - probability});
    }
  }
  std::erase_if(forecasts_, [](const std::vector<Forecast>& list) { return list.empty(); });
}

void LabelScorer::rank(Index label, const std::vector<const ScoreSheet::Row*>& rows) {
  if (positives(label) == 0) return;
  Column& column = columns_[label];
  const auto target_of = [&](std::int32_t row) {
    if (task_ == Task::multilabel) return rows[row]->targets[label];
    return rows[row]->choice.label == label ? 1.0 : 0.0;
  };
  double lowest = 1;
  for (const Rows* list : {&column.true_positives, &column.false_negatives}) {
    for (const std::int32_t row : *list) lowest = std::min(lowest, rows[row]->values[label]);
  }
  std::vector<std::pair<double, std::int32_t>> order;
  for (std::int32_t row = 0; row < rows_; ++row) {
    const double probability = rows[row]->values[label];
    if (probability >= lowest && !std::isnan(target_of(row))) order.emplace_back(-probability, row);
  }
  std::ranges::sort(order);
  column.ranking.reserve(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    column.ranking.push_back({order[i].second, target_of(order[i].second) > 0,
                              i + 1 == order.size() || order[i + 1].first != order[i].first});
  }
}

Index LabelScorer::positives(Index label) const {
  return std::ssize(columns_[label].true_positives) + std::ssize(columns_[label].false_negatives);
}

bool LabelScorer::has_negatives(Index label) const {
  return positives(label) + std::ssize(columns_[label].missing) < rows_;
}

MetricValues LabelScorer::of_class(Index label, RowWeights weights, double total,
                                   const PseudoImage& extra) const {
  const Column& column = columns_[label];
  const double extra_hit = extra.label == label && !extra.taken_for ? extra.weight : 0;
  const double extra_miss = extra.label == label && extra.taken_for ? extra.weight : 0;
  const double extra_alarm = extra.taken_for == label ? extra.weight : 0;
  const double hits = weight_of_rows(column.true_positives, weights) + extra_hit;
  const double misses = weight_of_rows(column.false_negatives, weights) + extra_miss;
  const double alarms = weight_of_rows(column.false_positives, weights) + extra_alarm;

  // The sheet's own images decide which metrics are defined.
  const bool occurs = positives(label) > 0;
  const bool predicted = !column.true_positives.empty() || !column.false_positives.empty();
  MetricValues values;
  if (predicted) values[Metric::macro_precision] = hits / (hits + alarms);
  if (occurs) values[Metric::macro_recall] = hits / (hits + misses);
  if (occurs || predicted) values[Metric::macro_f1] = 2 * hits / (2 * hits + misses + alarms);
  if (!occurs || !complete_) return values;

  CurveAreas areas;
  areas.pass(extra_hit, extra_alarm);
  std::array<double, 2> tied{};
  for (const Ranked& image : column.ranking) {
    (image.positive ? tied[0] : tied[1]) += weights[image.row];
    if (!image.ends_tie) continue;
    areas.pass(tied[0], tied[1]);
    tied = {};
  }
  const double negatives =
      total - weight_of_rows(column.missing, weights) - (areas.positives - extra_hit) + extra_alarm;
  areas.pass(0, std::max(negatives - areas.negatives, 0.0));
  areas.pass(extra_miss, 0);
  values[Metric::mean_average_precision] = areas.precisions / areas.positives;
  if (has_negatives(label))
    values[Metric::auc] = 1 - areas.misordered_pairs / (areas.positives * areas.negatives);
  return values;
}

std::vector<MetricValues> LabelScorer::by_class(RowWeights weights,
                                                const PseudoImage& extra) const {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<MetricValues> classes;
  classes.reserve(columns_.size());
  for (Index label = 0; label < std::ssize(columns_); ++label)
    classes.push_back(of_class(label, weights, total, extra));
  return classes;
}

MetricValues LabelScorer::overall(RowWeights weights, const PseudoImage& extra) const {
  MetricValues values = MetricValues::mean_of(by_class(weights, extra));
  if (task_ != Task::classify) return values;
  const double total = std::accumulate(weights.begin(), weights.end(), extra.weight);
  const auto share_without = [&](const Rows& misses) {
    return (total - weight_of_rows(misses, weights) - (extra.taken_for ? extra.weight : 0)) / total;
  };
  values[Metric::top1] = share_without(top1_misses_);
  // With five classes or fewer, every answer is among the first five.
  if (columns_.size() > 5) values[Metric::top5] = share_without(top5_misses_);
  values[Metric::balanced_accuracy] = values[Metric::macro_recall];
  return values;
}

std::vector<double> LabelScorer::calibration_gaps(RowWeights weights) const {
  std::vector<double> gaps;
  for (const std::vector<Forecast>& list : forecasts_) {
    std::array<double, calibration_bins> sums{};
    double total = 0;
    for (const Forecast& forecast : list) {
      sums[forecast.bin] += weights[forecast.row] * forecast.gap;
      total += weights[forecast.row];
    }
    for (const double sum : sums)
      gaps.push_back(sum / total / static_cast<double>(forecasts_.size()));
  }
  return gaps;
}

Curves LabelScorer::curves(Index label) const {
  const Column& column = columns_[label];
  if (column.ranking.empty()) return {};
  const auto all_positives = static_cast<double>(positives(label));
  const double all_negatives =
      static_cast<double>(rows_ - std::ssize(column.missing)) - all_positives;
  Curves curves;
  if (has_negatives(label)) curves.roc.push_back({0, 0});
  double hits = 0;
  double alarms = 0;
  double recall = 0;
  for (const Ranked& image : column.ranking) {
    ++(image.positive ? hits : alarms);
    if (!image.ends_tie) continue;
    if (has_negatives(label)) curves.roc.push_back({alarms / all_negatives, hits / all_positives});
    if (hits / all_positives == recall) continue;
    // The precision holds over the whole gain in recall, so the area is the average precision.
    curves.precision_recall.push_back({recall, hits / (hits + alarms)});
    recall = hits / all_positives;
    curves.precision_recall.push_back({recall, hits / (hits + alarms)});
  }
  if (has_negatives(label)) curves.roc.push_back({1, 1});
  return curves;
}

std::vector<double> LabelScorer::errors_by_row() const {
  std::vector<double> errors(rows_);
  for (const Column& column : columns_) {
    for (const std::int32_t row : column.false_negatives) ++errors[row];
    // A wrong class is one error, though it is also another class's false positive.
    if (task_ == Task::classify) continue;
    for (const std::int32_t row : column.false_positives) ++errors[row];
  }
  return errors;
}

}  // namespace residua
