#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backend/audit/check.h"

namespace residua {

/// The value that `share` of the samples lie below, interpolated; the median at 0.5.
[[nodiscard]] double quantile(std::vector<double> samples, double share);
[[nodiscard]] double mean_of(std::span<const double> samples);

/// The logarithm of a speed, or of a ratio of speeds.
struct Estimate {
  double value = 0;
  /// The standard error, which is infinite if the samples were too few.
  double error = 0;
  double degrees_of_freedom = 1;
};

[[nodiscard]] Estimate operator-(const Estimate& a, const Estimate& b);

/// The mean of independent logarithms.
[[nodiscard]] Estimate estimate_mean(std::span<const double> logarithms);

/// The speed of work that was timed piece by piece, in one run or in several. A machine drifts, so
/// a run's level is taken to be as uncertain as its own fifths are unequal.
[[nodiscard]] Estimate estimate_speed(const std::vector<std::vector<double>>& seconds_by_run);

enum class Confidence { percent95, percent99 };

/// A speed against another, with its confidence interval: -0.2 is a fifth slower.
struct Change {
  double value = 0;
  double low = 0;
  double high = 0;

  /// It fails if all of the interval is more than `tolerance` slower, and passes if none is.
  [[nodiscard]] Verdict verdict(double tolerance) const;
};

[[nodiscard]] Change change_of(const Estimate& ratio, Confidence confidence);

[[nodiscard]] Verdict worse_of(Verdict a, Verdict b);

}  // namespace residua
