#pragma once

#include <filesystem>
#include <string>

#include "bench/statistics.h"

namespace residua {

/// How one workload's speed changed between two results.
struct WorkloadChange {
  std::string workload;
  /// These speeds are from the mean step. The new one is 0 if that run is missing or failed.
  double old_images_per_second = 0;
  double new_images_per_second = 0;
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
  std::vector<WorkloadChange> workloads = {};
  std::vector<Difference> differences = {};
  Verdict verdict = Verdict::pass;
};

/// Compares two results of bench. If they have no workload in common, that is a usage error.
[[nodiscard]] Comparison compare_results(const std::filesystem::path& old_file,
                                         const std::filesystem::path& new_file, double tolerance);

}  // namespace residua
