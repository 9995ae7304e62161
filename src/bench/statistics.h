// The statistics behind the verdicts of compare and diagnose. Speeds are held as logarithms, so
// that a ratio is a difference and has a Student's t interval. A verdict rests on the whole
// interval, so noise makes it inconclusive and not wrong.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backend/audit/check.h"

namespace residua {

/// Returns the value that `share` of the samples lie below, by interpolation. 0.5 gives the median.
[[nodiscard]] double quantile(std::vector<double> samples, double share);
[[nodiscard]] double mean_of(std::span<const double> samples);
/// Returns the median of `sorted` without one element that equals `own`.
[[nodiscard]] double median_of_others(const std::vector<double>& sorted, double own);

/// The logarithm of a speed, or of a ratio of speeds.
struct Estimate {
  double value = 0;
  /// The standard error, which is infinite if the samples were too few.
  double error = 0;
  double degrees_of_freedom = 1;
};

/// Returns the estimate of the ratio of two independent speeds.
[[nodiscard]] Estimate operator-(const Estimate& a, const Estimate& b);

/// Estimates the mean of independent samples.
[[nodiscard]] Estimate estimate_mean(std::span<const double> logarithms);

/// Estimates a speed from independent samples of it.
[[nodiscard]] Estimate estimate_from_samples(std::span<const double> speeds);

/// Estimates steps a second from the step times of one or more runs. A machine drifts, so its steps
/// are not independent. With fewer than three runs, the error is therefore the standard deviation
/// between the fifths of the runs.
[[nodiscard]] Estimate estimate_speed(const std::vector<std::vector<double>>& seconds_by_run);

enum class Confidence { percent95, percent99 };

/// The relative change of a speed, with its confidence interval. A value of -0.2 is a fifth slower.
struct Change {
  double value = 0;
  double low = 0;
  double high = 0;

  /// Fails if the whole interval is more than `tolerance` slower, and passes if none of it is.
  [[nodiscard]] Verdict verdict(double tolerance) const;
};

[[nodiscard]] Change change_of(const Estimate& ratio, Confidence confidence);

/// Returns the worse verdict, in the order pass, inconclusive, fail.
[[nodiscard]] Verdict worse_of(Verdict a, Verdict b);

}  // namespace residua
