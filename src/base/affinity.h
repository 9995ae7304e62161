// Which processors a thread runs on, and how they are grouped into cores and NUMA domains.
#pragma once

#include <sched.h>

#include <array>
#include <filesystem>
#include <vector>

#include "base/machine.h"

namespace residua {

/// Processor numbers, ordered so that those of one core, of one NUMA domain and of one socket are
/// adjacent.
using CoreList = std::vector<int>;

/// Reads the host's layout from sysfs. A test can supply a tree of its own.
class Topology {
 public:
  explicit Topology(std::filesystem::path root = system_root()) : root_(std::move(root)) {}

  [[nodiscard]] CoreList ordered(std::vector<int> processors) const;
  /// Leaves out the further hardware threads of each physical core.
  [[nodiscard]] CoreList one_for_each_core(const CoreList& processors) const;
  [[nodiscard]] int count_numa_domains(const CoreList& processors) const;
  /// Keeps those of `processors` that are in the NUMA domain of a PCI device, such as
  /// "0000:3b:00.0". It keeps none if the system does not say.
  [[nodiscard]] CoreList near_device(CoreList processors, const std::string& pci_address) const;
  /// Keeps those of `processors` that share a socket with one of `others`.
  [[nodiscard]] CoreList in_sockets_of(CoreList processors, const CoreList& others) const;

 private:
  struct Place {
    int socket, domain, core;
    auto operator<=>(const Place&) const = default;
  };
  [[nodiscard]] Place place_of(int processor) const;

  std::filesystem::path root_;
};

/// Tells whether OMP_PROC_BIND or OMP_PLACES is in effect. OpenMP's library has then pinned the
/// first thread to its first place, before main() began.
[[nodiscard]] bool openmp_binds_threads();
/// Returns the calling thread's affinity mask, or if OpenMP binds threads, all of its places.
[[nodiscard]] CoreList own_processors();
/// Confines every thread of this process, among them those that MPI and a GPU's driver have
/// started.
void bind_to(const CoreList& processors);
/// Starts this program again with the same arguments, on all of OpenMP's places and with its
/// binding switched off. No call does that once OpenMP's library has been loaded.
void restart_without_openmp_binding(char** arguments);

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
