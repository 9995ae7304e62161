#pragma once

#include <filesystem>

#include "bench/statistics.h"
#include "diagnose/evidence.h"

namespace residua {

/// The speeds and the hardware of an earlier result, which the cluster is expected to match.
struct Baseline {
  std::string file;
  Workload workload = {};
  /// The median speed of a device alone, by the device's name. The empty name gives that of the
  /// commonest kind, which serves for devices that the baseline lacks.
  std::map<std::string, Estimate> device_speeds = {};
  /// The median of each reading, by model_of(), and of each bandwidth, by its name and then by
  /// bandwidth_kind().
  std::map<std::string, Health> hardware = {};
  std::map<std::string, std::map<std::string, Estimate>> bandwidths = {};
  Figure link_bytes_per_second = {};
  /// `joint_speed` is the speed of `ranks` ranks as one job.
  Index ranks = 0;
  std::optional<Estimate> joint_speed = {};
};

/// Reads a result of diagnose, or one of bench that trained one rank on synthetic images.
[[nodiscard]] Baseline read_baseline(const std::filesystem::path& file);

/// Throws a usage error unless the baseline timed the same work.
void check_comparable(const Baseline& baseline, const Workload& workload);

/// Estimates one speed from a series of timings in the order that they were taken.
[[nodiscard]] Estimate speed_from(const std::vector<double>& images_per_second);
[[nodiscard]] Estimate speed_from(const JointRun& run);

}  // namespace residua
