#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/index.h"

// What this process may use of the machine, and what it has used.
namespace residua {

/// What follows `key` on the first line of a kernel's file that starts with it.
[[nodiscard]] std::optional<std::string> read_field(const std::filesystem::path& file,
                                                    std::string_view key);

/// The tightest limits among this process's control groups (version 1 or 2) and their ancestors.
struct CgroupLimits {
  std::optional<double> cores;
  std::optional<Index> free_bytes;
};

/// `root` stands for "/", so that tests can supply a tree of their own.
[[nodiscard]] CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

/// The host's, whether or not this process may use them.
[[nodiscard]] int online_processors();
/// From the affinity mask and the control group's quota.
[[nodiscard]] int allowed_cores();
/// From free memory, the control group's limit and `ulimit -v`.
[[nodiscard]] Index available_memory_bytes();

[[nodiscard]] Index peak_resident_bytes();
void forget_peak_resident_bytes();
/// Includes the time that the system took to load the program.
[[nodiscard]] double seconds_since_process_start();
[[nodiscard]] std::string cpu_model_name();
[[nodiscard]] std::string kernel_release();
[[nodiscard]] std::string host_name();

// A core's data caches, or usual sizes where the system does not say.
[[nodiscard]] Index l1_cache_bytes();
[[nodiscard]] Index l2_cache_bytes();

}  // namespace residua
