// 95% intervals by the Bayesian bootstrap (Rubin 1981). A replicate gives each group of images a
// random weight above zero, where the ordinary bootstrap gives it a count that may be zero. So a
// rare class never drops out of a macro average, and nothing is sorted again.
//
// The replicates' plain percentiles cover too seldom. Each function below says what it does about
// that, and docs/metrics.md has the coverage that results.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "base/random.h"
#include "objective/assessment.h"
#include "objective/label_scorer.h"
#include "objective/regression_scorer.h"

namespace residua {
namespace {

constexpr Index bootstrap_replicates = 1000;
constexpr double interval_tail = 0.025;

/// One number from each replicate.
using Replicates = std::vector<double>;

double quantile_of(Replicates values, double share) {
  const auto found = values.begin() + std::lround(share * (bootstrap_replicates + 1)) - 1;
  std::ranges::nth_element(values, found);
  return *found;
}

double sum_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

double sum_of_squares(std::span<const double> values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

/// Draws from the exponential distribution of mean 1. The result is never zero.
double exponential_draw(Random& random) { return -std::log(std::max(random.uniform(), 0x1p-53)); }

/// The units that are resampled: groups of images, or else single images.
class Grouping {
 public:
  Grouping(const ScoreSheet& sheet, std::span<const std::int32_t> groups) {
    std::map<Index, Index> numbers;
    for (const ScoreSheet::Row* row : sheet.rows()) {
      const Index group = groups.empty() ? row->sample : groups[row->sample];
      const auto [entry, is_new] = numbers.emplace(group, numbers.size());
      if (is_new) sizes_.push_back(0);
      ++sizes_[entry->second];
      group_of_row_.push_back(entry->second);
    }
  }

  [[nodiscard]] Index count() const { return std::ssize(sizes_); }
  [[nodiscard]] std::vector<double> ones() const {
    std::vector<double> weights(group_of_row_.size(), 1);
    return weights;
  }

  /// Adds up the rows' values within each group.
  [[nodiscard]] std::vector<double> totals(std::span<const double> by_row) const {
    std::vector<double> sums(sizes_.size());
    for (std::size_t row = 0; row < by_row.size(); ++row) sums[group_of_row_[row]] += by_row[row];
    return sums;
  }

  /// Gives each row its group's value.
  [[nodiscard]] std::vector<double> by_row(std::span<const double> by_group) const {
    std::vector<double> values;
    values.reserve(group_of_row_.size());
    for (const Index group : group_of_row_) values.push_back(by_group[group]);
    return values;
  }

  [[nodiscard]] std::vector<double> draw_weights(Random& random) const {
    std::vector<double> weights(sizes_.size());
    for (double& weight : weights) weight = exponential_draw(random);
    return weights;
  }

  /// Returns Kish's effective number of groups, which is lower than count() if their sizes differ.
  [[nodiscard]] double effective_count() const {
    return sum_of(sizes_) * sum_of(sizes_) / sum_of_squares(sizes_);
  }

 private:
  std::vector<Index> group_of_row_;
  std::vector<double> sizes_;
};

/// Calls `work(replicate, random)` for each replicate. No two share their random numbers, so the
/// threads do not matter.
template <class Work>
void for_each_replicate(const Work& work) {
  parallel_for(bootstrap_replicates, [&](Range range) {
    for (Index replicate = range.begin; replicate < range.end; ++replicate) {
      Random random(0, Purpose::checking, replicate);
      work(replicate, random);
    }
  });
}

/// The replicates of so many groups spread too little by this factor: their variance is (n - 1) /
/// (n + 1) of the unbiased one, and they have the normal's tails in place of Student's.
double small_sample_factor(double groups) {
  const double freedom = std::max(groups - 1, 2.0);
  // This series in 1 / freedom is Student's 97.5% point over the normal's.
  const double student = 1 + (1.2104 + (1.4401 + 1.3038 / freedom) / freedom) / freedom;
  return student * std::sqrt((freedom + 2) / freedom);
}

/// Returns how many images fail together, which is the design effect of the errors. It counts one
/// more error that fills a whole group, so without errors it is the size of a group.
double errors_per_cluster(const Grouping& grouping, std::vector<double> errors) {
  const auto images = static_cast<double>(errors.size());
  const double mean = sum_of(errors) / images;
  for (double& error : errors) error -= mean;
  const double group_size = images / grouping.effective_count();
  return std::clamp(
      (sum_of_squares(grouping.totals(errors)) + group_size) / (sum_of_squares(errors) + 1), 1.0,
      std::max(group_size, 1.0));
}

/// No reweighting finds an error that the images lack, so a perfect score would get [1, 1]. Each
/// replicate therefore gains one pseudo-image, which is right in half of them and wrong in the
/// others. For top-1 without groups, that gives the mid-p binomial interval.
class PseudoImages {
 public:
  PseudoImages(const Assessment& assessment, double weight)
      : weight_(weight), multilabel_(assessment.task == Task::multilabel) {
    double total = 0;
    for (const Index images : assessment.images_by_class) {
      // An error that the sample missed matters most in the rarest class.
      total += images > 0 ? 1 / static_cast<double>(images) : 0;
      cumulative_.push_back(total);
    }
  }

  [[nodiscard]] PseudoImage draw(Index replicate, Random& random) const {
    PseudoImage image{weight_ * exponential_draw(random), draw_class(random)};
    if (replicate % 2 == 0) return image;
    image.taken_for = draw_class(random);
    if (image.taken_for == image.label && !multilabel_) {
      const Index classes = std::ssize(cumulative_);
      image.taken_for = (image.label + 1 + random.below(std::max<Index>(classes - 1, 1))) % classes;
    }
    return image;
  }

 private:
  Index draw_class(Random& random) const {
    if (cumulative_.back() == 0) return random.below(std::ssize(cumulative_));
    return std::ranges::lower_bound(cumulative_, (1 - random.uniform()) * cumulative_.back()) -
           cumulative_.begin();
  }

  double weight_;
  bool multilabel_;
  std::vector<double> cumulative_;
};

/// A macro average's replicates lack the share 2 / (n + 1) of the variance of each class of n
/// images. One pseudo-image makes that up for one class, and this factor for the others.
double small_class_factor(const std::vector<Index>& images_by_class) {
  std::vector<double> variances;
  double lacking = 0;
  for (const Index images : images_by_class) {
    if (images == 0) continue;
    const auto size = static_cast<double>(std::max<Index>(images, 2));
    variances.push_back(1 / size);
    lacking += 2 / (size * (size + 1));
  }
  if (variances.empty()) return 1;
  const double total = sum_of(variances);
  const double others = 1 - sum_of_squares(variances) / (total * total);
  return 1 / std::sqrt(1 - others * lacking / total);
}

/// The calibration error adds up magnitudes, so noise raises it, and raises its replicates again.
/// The lower limit allows that every bin's noise added to it. The upper limit allows that the noise
/// took from it, along the signs that the bins have.
std::array<double, 2> calibration_limits(std::span<const double> gaps,
                                         std::span<const double> replicate_gaps) {
  std::array<double, 2> shifts{};
  for (std::size_t bin = 0; bin < gaps.size(); ++bin) {
    const double noise = replicate_gaps[bin] - gaps[bin];
    shifts[0] -= std::abs(noise);
    shifts[1] += gaps[bin] < 0 ? -noise : noise;
  }
  return shifts;
}

Intervals label_intervals(const Assessment& assessment, const ScoreSheet& sheet,
                          const Grouping& grouping) {
  const LabelScorer scorer(sheet);
  const PseudoImages pseudo_images(assessment,
                                   errors_per_cluster(grouping, scorer.errors_by_row()));
  const double widening = small_sample_factor(grouping.effective_count());
  const std::vector<double> gaps = scorer.calibration_gaps(grouping.ones());
  const double forecasts = static_cast<double>(sheet.size() * std::ssize(gaps)) /
                           static_cast<double>(LabelScorer::calibration_bins);

  std::vector<MetricValues> plain(bootstrap_replicates);
  std::vector<MetricValues> padded(bootstrap_replicates);
  Replicates calibration_down(bootstrap_replicates);
  Replicates calibration_up(bootstrap_replicates);
  for_each_replicate([&](Index replicate, Random& random) {
    const std::vector<double> weights = grouping.by_row(grouping.draw_weights(random));
    const PseudoImage extra = pseudo_images.draw(replicate, random);
    plain[replicate] = scorer.overall(weights);
    padded[replicate] = scorer.overall(weights, extra);
    if (gaps.empty()) return;
    const auto [down, up] = calibration_limits(gaps, scorer.calibration_gaps(weights));
    const double unseen = extra.taken_for ? extra.weight / (forecasts + extra.weight) : 0;
    calibration_down[replicate] = widening * down - unseen;
    calibration_up[replicate] = widening * up + unseen;
  });

  Intervals intervals;
  for (const auto& [metric, estimate] : assessment.scores.metrics) {
    if (metric == Metric::calibration_error) {
      intervals[metric] = {estimate + quantile_of(calibration_down, interval_tail),
                           estimate + quantile_of(calibration_up, 1 - interval_tail)};
      continue;
    }
    double mean = 0;
    for (const MetricValues& values : plain) mean += *values[metric] / bootstrap_replicates;
    // With few images in a class, average precision comes out too high and F1 too low. The
    // replicates are off from the estimate by as much as that is off from the truth.
    const double centre = estimate - (mean - estimate);
    const bool is_macro = metric != Metric::top1 && metric != Metric::top5;
    const double factor =
        widening * (is_macro ? small_class_factor(assessment.images_by_class) : 1);
    Replicates values;
    for (Index i = 0; i < bootstrap_replicates; ++i) {
      values.push_back(centre + factor * (*plain[i][metric] - mean) + *padded[i][metric] -
                       *plain[i][metric]);
    }
    intervals[metric] = {quantile_of(values, interval_tail),
                         quantile_of(values, 1 - interval_tail)};
  }
  for (auto& [metric, limits] : intervals) {
    for (double& limit : limits) limit = std::clamp(limit, 0.0, 1.0);
  }
  return intervals;
}

/// Errors have a long tail, which a small sample seldom reaches. So each replicate counts once more
/// the group that raises the metric most, or in the other half the one that lowers it most.
std::array<double, 2> regression_interval(Metric metric, double estimate,
                                          const RegressionScorer& scorer,
                                          const Grouping& grouping) {
  const std::vector<double> influences =
      grouping.totals(scorer.influences(metric, grouping.ones()));
  const auto [lowering, raising] = std::ranges::minmax_element(influences);
  const std::array extremes{lowering - influences.begin(), raising - influences.begin()};
  Replicates values(bootstrap_replicates);
  for_each_replicate([&](Index replicate, Random& random) {
    std::vector<double> weights = grouping.draw_weights(random);
    weights[extremes[replicate % 2]] += exponential_draw(random);
    values[replicate] = *scorer.overall(grouping.by_row(weights))[metric];
  });
  // Widening the error by a ratio keeps MAE and RMSE above 0, and R² below 1.
  const double best = info_of(metric).higher_is_better ? 1 : 0;
  if (estimate == best) return {best, best};
  const auto limit = [&](double share) {
    const double ratio = (quantile_of(values, share) - best) / (estimate - best);
    return best +
           (estimate - best) * std::pow(ratio, small_sample_factor(grouping.effective_count()));
  };
  return {limit(interval_tail), limit(1 - interval_tail)};
}

}  // namespace

void add_intervals(Assessment& assessment, const ScoreSheet& sheet,
                   std::span<const std::int32_t> groups) {
  const Grouping grouping(sheet, groups);
  assessment.groups = groups.empty() ? std::nullopt : std::optional(grouping.count());
  assessment.intervals.clear();
  if (grouping.count() < Assessment::least_groups) return;
  if (sheet.task() == Task::regression) {
    const RegressionScorer scorer(sheet);
    for (const auto& [metric, estimate] : assessment.scores.metrics)
      assessment.intervals[metric] = regression_interval(metric, estimate, scorer, grouping);
  } else {
    assessment.intervals = label_intervals(assessment, sheet, grouping);
  }
  // Correcting a bias can move an interval past its own estimate, which no table should show.
  for (auto& [metric, limits] : assessment.intervals) {
    const double estimate = assessment.scores.metrics.at(metric);
    limits = {std::min(limits[0], estimate), std::max(limits[1], estimate)};
  }
}

}  // namespace residua
