// Simulated networks, whose true metrics are known from a very large sample, for measuring how
// often the intervals cover them.
#pragma once

#include <numeric>
#include <utility>

#include "base/random.h"
#include "objective/assessment.h"

namespace residua::testing {

struct Population {
  Task task = Task::classify;
  /// These are the classes' relative sizes, the labels' frequencies, or the targets' scales.
  std::vector<double> shares;
  /// A true class's or label's evidence lies so many deviations above the others'. For a regression
  /// it is the ratio of the targets' deviation to the errors'.
  double separation = 2;
  /// A calibrated network has 1, and an overconfident one more.
  double confidence = 1.5;
  /// Groups have from half to one and a half times this many images.
  Index group_size = 1;
  /// A group's images share this part of the noise's variance.
  double correlation = 0;
  /// The images of a group all have one class, as a patient's do.
  bool class_by_group = false;
  /// A regression's errors are Laplace's in place of normal ones.
  bool long_tails = false;
};

struct Simulated {
  ScoreSheet sheet;
  std::vector<std::int32_t> groups = {};
};

inline Index draw_class(const std::vector<double>& shares, Random& random) {
  double left = random.uniform() * std::accumulate(shares.begin(), shares.end(), 0.0);
  Index label = 0;
  while (label + 1 < std::ssize(shares) && (left -= shares[label]) >= 0) ++label;
  return label;
}

/// Returns one output and its target. With a confidence of 1, a logit gives the true probability.
inline std::pair<double, double> draw_output(const Population& from, double share, bool is_class,
                                             double noise, Random& random) {
  const double gap = from.separation;
  if (from.task == Task::classify)
    return {from.confidence * (gap * (noise + (is_class ? gap : 0)) + std::log(share)), 0};
  if (from.task == Task::multilabel) {
    const double target = random.uniform() < share ? 1 : 0;
    const double odds = std::log(share / (1 - share));
    return {from.confidence * (gap * (noise + gap * (target - 0.5)) + odds), target};
  }
  const double target = share * random.normal();
  const double spread = from.long_tails ? std::sqrt(-std::log(1 - random.uniform())) : 1;
  return {target + share * spread * noise / gap, target};
}

inline Simulated simulate(const Population& from, Index groups, std::uint64_t seed) {
  const std::size_t width = from.shares.size();
  Random random(seed, Purpose::synthetic);
  Simulated sample{{from.task, std::vector<std::string>(width), groups * from.group_size}};
  std::vector<double> shared(width);
  std::vector<double> outputs(width);
  std::vector<double> targets(width);
  for (std::int32_t group = 0; group < groups; ++group) {
    for (double& noise : shared) noise = std::sqrt(from.correlation) * random.normal();
    Index label = draw_class(from.shares, random);
    const Index half = from.group_size / 2;
    for (Index left = from.group_size - half + random.below(2 * half + 1); left > 0; --left) {
      if (!from.class_by_group) label = draw_class(from.shares, random);
      for (std::size_t i = 0; i < width; ++i) {
        const double noise = shared[i] + std::sqrt(1 - from.correlation) * random.normal();
        std::tie(outputs[i], targets[i]) =
            draw_output(from, from.shares[i], std::cmp_equal(i, label), noise, random);
      }
      sample.sheet.add(sample.sheet.size(), outputs, {label, targets}, 0);
      if (from.group_size > 1) sample.groups.push_back(group);
    }
  }
  return sample;
}

/// Averages the metrics of `samples` samples, each as large as a complete sheet can be or as
/// `images`.
inline Metrics true_metrics(const Population& from, Index images, Index samples) {
  images = std::min(images, ScoreSheet::most_probabilities / std::ssize(from.shares));
  Metrics mean;
  for (Index i = 0; i < samples; ++i) {
    const Simulated sample = simulate(from, images / from.group_size, 1'000'000 + i);
    for (const auto& [metric, value] : assess(sample.sheet).scores.metrics)
      mean[metric] += value / static_cast<double>(samples);
  }
  return mean;
}

/// Returns the share of the trials in which each metric's interval held the truth.
inline Metrics coverage_of(const Population& from, const Metrics& truth, Index groups,
                           Index trials) {
  Metrics covered;
  Metrics given;
  for (Index trial = 0; trial < trials; ++trial) {
    const Simulated sample = simulate(from, groups, trial);
    Assessment assessment = assess(sample.sheet);
    add_intervals(assessment, sample.sheet, sample.groups);
    for (const auto& [metric, limits] : assessment.intervals) {
      ++given[metric];
      covered[metric] += limits[0] <= truth.at(metric) && truth.at(metric) <= limits[1] ? 1 : 0;
    }
  }
  for (auto& [metric, count] : covered) count /= given[metric];
  return covered;
}

}  // namespace residua::testing
