#include "bench/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/index.h"

namespace residua {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

/// Returns Student's t for a two-sided interval. Between the table's rows it errs on the wide side.
double t_factor(double degrees_of_freedom, Confidence confidence) {
  // Each row holds the degrees of freedom, and t at 95% and at 99%.
  constexpr std::array<std::array<double, 3>, 14> table{{{1, 12.71, 63.66},
                                                         {2, 4.303, 9.925},
                                                         {3, 3.182, 5.841},
                                                         {4, 2.776, 4.604},
                                                         {5, 2.571, 4.032},
                                                         {6, 2.447, 3.707},
                                                         {7, 2.365, 3.499},
                                                         {8, 2.306, 3.355},
                                                         {10, 2.228, 3.169},
                                                         {12, 2.179, 3.055},
                                                         {15, 2.131, 2.947},
                                                         {20, 2.086, 2.845},
                                                         {30, 2.042, 2.750},
                                                         {120, 1.980, 2.617}}};
  const std::array<double, 3>* row = table.data();
  for (const auto& next : table) {
    if (next[0] <= degrees_of_freedom + 1e-9) row = &next;
  }
  return (*row)[confidence == Confidence::percent95 ? 1 : 2];
}

double standard_deviation(std::span<const double> samples) {
  if (samples.size() < 2) return unbounded;
  const double mean = mean_of(samples);
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return std::sqrt(squares / static_cast<double>(samples.size() - 1));
}

}  // namespace

double quantile(std::vector<double> samples, double share) {
  std::ranges::sort(samples);
  const double position = share * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                   position - static_cast<double>(below));
}

double mean_of(std::span<const double> samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

double median_of_others(const std::vector<double>& sorted, double own) {
  const auto skipped =
      static_cast<std::size_t>(std::ranges::lower_bound(sorted, own) - sorted.begin());
  const auto at = [&](std::size_t position) {
    return sorted[position + (position >= skipped ? 1 : 0)];
  };
  const std::size_t count = sorted.size() - 1;
  return (at((count - 1) / 2) + at(count / 2)) / 2;
}

// The degrees of freedom are Welch's, since the two variances may differ.
Estimate operator-(const Estimate& a, const Estimate& b) {
  const double error = std::hypot(a.error, b.error);
  const double parts =
      std::pow(a.error, 4) / a.degrees_of_freedom + std::pow(b.error, 4) / b.degrees_of_freedom;
  const bool known = parts > 0 && std::isfinite(parts);
  return {a.value - b.value, error, known ? std::pow(error, 4) / parts : 1};
}

Estimate estimate_mean(std::span<const double> logarithms) {
  const auto count = static_cast<double>(logarithms.size());
  return {mean_of(logarithms), standard_deviation(logarithms) / std::sqrt(count),
          std::max(count - 1, 1.0)};
}

Estimate estimate_from_samples(std::span<const double> speeds) {
  std::vector<double> logarithms(speeds.size());
  std::ranges::transform(speeds, logarithms.begin(), [](double speed) { return std::log(speed); });
  return estimate_mean(logarithms);
}

Estimate estimate_speed(const std::vector<std::vector<double>>& seconds_by_run) {
  constexpr Index parts_per_run = 5;
  // No two starts of a program run quite alike, however steady each is.
  constexpr double min_error = 0.005;
  std::vector<double> parts;
  std::vector<double> runs;
  for (const std::vector<double>& seconds : seconds_by_run) {
    runs.push_back(-std::log(mean_of(seconds)));
    const Index count = std::min(std::ssize(seconds), parts_per_run);
    for (Index part = 0; part < count; ++part) {
      const Range range = share_of(std::ssize(seconds), part, count);
      parts.push_back(
          -std::log(mean_of(std::span(seconds).subspan(range.begin, range.end - range.begin))));
    }
  }
  // Three or more runs show by themselves how runs differ. With fewer, their parts must stand in.
  Estimate speed = estimate_mean(runs);
  if (runs.size() < 3) {
    speed.error = parts.size() < 3 ? unbounded : standard_deviation(parts);
    speed.degrees_of_freedom = std::max(static_cast<double>(parts.size()) - 1, 1.0);
  }
  speed.error = std::max(speed.error, min_error);
  return speed;
}

Verdict Change::verdict(double tolerance) const {
  if (high < -tolerance) return Verdict::fail;
  return low >= -tolerance ? Verdict::pass : Verdict::inconclusive;
}

Change change_of(const Estimate& ratio, Confidence confidence) {
  const double margin = t_factor(ratio.degrees_of_freedom, confidence) * ratio.error;
  return {std::expm1(ratio.value), std::expm1(ratio.value - margin),
          std::expm1(ratio.value + margin)};
}

Verdict worse_of(Verdict a, Verdict b) { return a == Verdict::pass || b == Verdict::fail ? b : a; }

}  // namespace residua
