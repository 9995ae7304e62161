// Which processors a thread runs on, and how they are grouped into cores and NUMA domains.
#pragma once

#include <sched.h>

#include <array>
#include <filesystem>
#include <vector>

namespace residua {

/// Processor numbers, ordered so that those of one core, of one NUMA domain and of one socket are
/// adjacent.
using CoreList = std::vector<int>;

/// Reads the host's layout from sysfs. A test can supply a tree of its own.
class Topology {
 public:
  explicit Topology(std::filesystem::path folder = "/sys/devices/system/cpu")
      : folder_(std::move(folder)) {}

  [[nodiscard]] CoreList ordered(std::vector<int> processors) const;
  /// Leaves out the further hardware threads of each physical core.
  [[nodiscard]] CoreList one_for_each_core(const CoreList& processors) const;
  [[nodiscard]] int count_numa_domains(const CoreList& processors) const;

 private:
  struct Place {
    int socket, domain, core;
    auto operator<=>(const Place&) const = default;
  };
  [[nodiscard]] Place place_of(int processor) const;

  std::filesystem::path folder_;
};

/// Returns the calling thread's affinity mask.
[[nodiscard]] CoreList own_processors();
/// Confines the calling thread, and those that it starts later.
void bind_to(const CoreList& processors);

/// An affinity mask with room for 8,192 processors.
using AffinityMask = std::array<cpu_set_t, 8>;

/// Keeps the calling thread on one processor until the end of the scope.
class Pin {
 public:
  explicit Pin(int processor);
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin();

 private:
  AffinityMask before_;
};

}  // namespace residua
