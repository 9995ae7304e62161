#include "base/machine.h"

#include <fmt/format.h>
#include <omp.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <fstream>
#include <limits>
#include <sstream>

#include "base/batch_job.h"
#include "base/environment.h"
#include "base/text.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

/// Parses the `position`-th word after `key`. Returns nothing for "max" and -1, which mean no
/// limit.
std::optional<Index> read_number(const fs::path& file, std::string_view key = "",
                                 int position = 0) {
  std::istringstream words(read_field(file, key).value_or(""));
  Index number = -1;
  for (int word = 0; word <= position; ++word) words >> number;
  return words && number >= 0 ? std::optional(number) : std::nullopt;
}

template <class T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

void read_group(const fs::path& group, bool version2, CgroupLimits& limits) {
  const auto quota = read_number(group / (version2 ? "cpu.max" : "cpu.cfs_quota_us"));
  const auto period =
      version2 ? read_number(group / "cpu.max", "", 1) : read_number(group / "cpu.cfs_period_us");
  if (quota && period && *period > 0) {
    tighten(limits.cores, static_cast<double>(*quota) / static_cast<double>(*period));
  }
  if (const auto limit = read_number(group / (version2 ? "memory.max" : "memory.limit_in_bytes"))) {
    // Only anonymous memory counts as used, because the kernel reclaims the page cache when it
    // must.
    const auto used = read_number(group / "memory.stat", version2 ? "anon " : "total_rss ");
    tighten(limits.free_bytes, std::max<Index>(0, *limit - used.value_or(0)));
  }
}

Index kibibytes_field(const char* file, std::string_view key) {
  return read_number(file, key).value_or(0) * 1024;
}

utsname system_names() {
  utsname names{};
  uname(&names);
  return names;
}

// Always reads the first core's cache. A hybrid processor has two kinds of core, and the size
// decides the kernels' blocking and therefore how their sums round.
Index cache_bytes(int level) {
  for (int index = 0; index < 4; ++index) {
    const fs::path folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    const Index kibibytes = read_number(folder / "size").value_or(0);
    if (kibibytes > 0 && read_number(folder / "level") == level &&
        !read_field(folder / "type", "Instruction"))
      return kibibytes << 10;
  }
  return level == 1 ? Index{32} << 10 : Index{1} << 20;
}

}  // namespace

fs::path system_root() { return variable("RESIDUA_SYSTEM_ROOT").value_or("/"); }

std::optional<std::string> read_field(const fs::path& file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return std::nullopt;
}

std::vector<fs::path> entries_like(const fs::path& folder, std::string_view start) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with(start)) found.push_back(entry->path());
  }
  std::ranges::sort(found);
  return found;
}

CgroupLimits read_cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const auto first = line.find(':');
    const auto second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    fs::path group = root / "sys/fs/cgroup" / controllers;
    read_group(group, controllers.empty(), limits);
    for (const fs::path& level : fs::path(line.substr(second + 1)).relative_path()) {
      group /= level;
      read_group(group, controllers.empty(), limits);
    }
  }
  return limits;
}

int online_processors() { return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)); }

std::optional<double> core_quota(int ranks_on_host) {
  std::optional<double> quota = read_cgroup_limits().cores;
  if (omp_get_num_procs() < online_processors()) return quota;
  if (const auto granted = granted_cores(ranks_on_host))
    tighten(quota, static_cast<double>(*granted));
  return quota;
}

int allowed_cores() {
  // sched_getaffinity would be wrong: under OMP_PROC_BIND this thread is already pinned to one
  // core.
  const double cores = omp_get_num_procs();
  const double quota = core_quota().value_or(cores);
  return static_cast<int>(std::clamp(std::floor(quota), 1.0, cores));
}

Index available_memory_bytes() {
  std::optional<Index> bytes = read_cgroup_limits().free_bytes;
  const Index unused = kibibytes_field("/proc/meminfo", "MemAvailable:");
  tighten(bytes, unused > 0 ? unused : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  rlimit address_space{};
  if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY) {
    const Index mapped = kibibytes_field("/proc/self/status", "VmSize:");
    tighten(bytes, std::max<Index>(0, static_cast<Index>(address_space.rlim_cur) - mapped));
  }
  return bytes.value_or(0);
}

Index peak_resident_bytes() {
  // getrusage would be wrong: its figure starts from the parent's peak.
  return kibibytes_field("/proc/self/status", "VmHWM:");
}

void forget_peak_resident_bytes() { std::ofstream("/proc/self/clear_refs") << 5; }

double seconds_since_process_start() {
  const std::string stat = read_field("/proc/self/stat", "").value_or(")");
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  constexpr int fields_before_start_time = 19;
  for (int field = 0; field < fields_before_start_time; ++field) fields >> skipped;
  double ticks = 0;
  if (!(fields >> ticks)) return std::numeric_limits<double>::quiet_NaN();
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9 -
         ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

std::string cpu_model_name() {
  const auto value_of = [](std::string_view key) {
    const std::string field = read_field(system_root() / "proc/cpuinfo", key).value_or(":");
    return std::string(trim(std::string_view(field).substr(field.find(':') + 1)));
  };
  if (const std::string name = value_of("model name"); !name.empty()) return name;
  // An Arm processor has only these numbers, such as 0x41 and 0xd4f for Grace's Neoverse V2.
  return std::string(trim(fmt::format("{} {} {}", std::string(system_names().machine),
                                      value_of("CPU implementer"), value_of("CPU part"))));
}

std::string kernel_release() { return system_names().release; }
std::string host_name() { return system_names().nodename; }

Index l1_cache_bytes() {
  static const Index bytes = cache_bytes(1);
  return bytes;
}

Index l2_cache_bytes() {
  static const Index bytes = std::clamp<Index>(cache_bytes(2), 256 << 10, 4 << 20);
  return bytes;
}

}  // namespace residua
