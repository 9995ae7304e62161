#pragma once

#include <filesystem>

#include "bench/statistics.h"
#include "diagnose/evidence.h"

namespace residua {

/// The speeds that an earlier result holds a cluster to.
struct Baseline {
  std::string file;
  Workload workload = {};
  /// Of one device alone, by its name. Under the empty name is that of the commonest kind.
  std::map<std::string, Estimate> device_speeds = {};
  Figure link_bytes_per_second = {};
  /// Of so many ranks as one job.
  Index ranks = 0;
  std::optional<Estimate> joint_speed = {};
};

/// From diagnose, or from bench of one rank in training on synthetic images.
[[nodiscard]] Baseline read_baseline(const std::filesystem::path& file);

/// A usage error unless the baseline timed the same work.
void check_comparable(const Baseline& baseline, const Workload& workload);

/// From a device's speeds, one after another.
[[nodiscard]] Estimate speed_from(const std::vector<double>& images_per_second);
[[nodiscard]] Estimate speed_from(const JointRun& run);

}  // namespace residua
