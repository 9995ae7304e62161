#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/index.h"

// These tell what this process may use of the machine, and what it has used.
namespace residua {

/// Returns the folder that holds proc/ and sys/: RESIDUA_SYSTEM_ROOT, or else "/".
[[nodiscard]] std::filesystem::path system_root();

/// Returns the rest of the first line that starts with `key`, in a file such as those of /proc.
[[nodiscard]] std::optional<std::string> read_field(const std::filesystem::path& file,
                                                    std::string_view key);
/// Returns the folder's entries whose names begin with `start`, in order. A folder that cannot be
/// read has none.
[[nodiscard]] std::vector<std::filesystem::path> entries_like(const std::filesystem::path& folder,
                                                              std::string_view start = {});

/// The tightest limits among this process's control groups (version 1 or 2) and their ancestors.
struct CgroupLimits {
  std::optional<double> cores;
  std::optional<Index> free_bytes;
};

/// `root` stands for "/", so that tests can supply a tree of their own.
[[nodiscard]] CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

/// Counts the host's processors, whether or not this process may use them.
[[nodiscard]] int online_processors();
/// Returns how many of the host's cores the job may keep busy, if something other than the affinity
/// mask limits that: a control group's quota, or a batch system that has set no mask.
[[nodiscard]] std::optional<double> core_quota(int ranks_on_host = 1);
/// Counts the cores that the affinity mask and the quota allow.
[[nodiscard]] int allowed_cores();
/// Returns the least of the free memory and what the control group's limit and `ulimit -v` leave.
[[nodiscard]] Index available_memory_bytes();

[[nodiscard]] Index peak_resident_bytes();
void forget_peak_resident_bytes();
/// Includes the time that the system took to load the program.
[[nodiscard]] double seconds_since_process_start();
[[nodiscard]] std::string cpu_model_name();
[[nodiscard]] std::string kernel_release();
[[nodiscard]] std::string host_name();

// These return the sizes of a core's data caches, or typical ones if the system does not say.
[[nodiscard]] Index l1_cache_bytes();
[[nodiscard]] Index l2_cache_bytes();

}  // namespace residua
