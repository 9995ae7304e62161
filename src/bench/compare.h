#pragma once

#include <filesystem>
#include <string>

#include "bench/statistics.h"

namespace residua {

/// How one workload's speed changed between two results.
struct WorkloadChange {
  std::string workload;
  /// These are images a second from the mean step, or all-reduces a second from the median one. The
  /// new one is 0 if that run is missing or failed.
  double old_rate = 0;
  double new_rate = 0;
  std::optional<Change> change = {};
  Verdict verdict = Verdict::inconclusive;
  std::string reason = {};
};

/// A property in which two results differ, such as the driver's version.
struct Difference {
  std::string what;
  std::string old_value;
  std::string new_value;
};

struct Comparison {
  std::string old_file;
  std::string new_file;
  double tolerance = 0;
  bool of_all_reduce = false;
  std::vector<WorkloadChange> workloads = {};
  std::vector<Difference> differences = {};
  Verdict verdict = Verdict::pass;
};

/// Compares two results of bench or of `as`. If they have no workload in common, that is a usage
/// error.
[[nodiscard]] Comparison compare_results(const std::filesystem::path& old_file,
                                         const std::filesystem::path& new_file, double tolerance);

}  // namespace residua
