#pragma once

#include <filesystem>
#include <string>

#include "bench/statistics.h"

namespace residua {

/// The runs of one workload in two results.
struct WorkloadChange {
  std::string workload;
  /// Over all timed steps. Zero where there is no such run.
  double old_images_per_second = 0;
  double new_images_per_second = 0;
  std::optional<Change> change = {};
  Verdict verdict = Verdict::inconclusive;
  std::string reason = {};
};

/// Of the hardware or software.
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
