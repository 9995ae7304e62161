#include "base/affinity.h"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <span>

#include "base/text.h"

namespace residua {
namespace {

AffinityMask current_mask() {
  AffinityMask mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  return mask;
}

void set_affinity(std::span<const int> processors, pid_t thread = 0) {
  AffinityMask mask{};
  for (const int processor : processors) CPU_SET_S(processor, sizeof mask, mask.data());
  sched_setaffinity(thread, sizeof mask, mask.data());
}

std::vector<int> processors_in_openmp_places() {
  std::vector<int> all;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    const std::size_t before = all.size();
    all.resize(before + omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, all.data() + before);
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

/// Tells whether a list of ranges, such as "0-15,32-47", holds `number`.
bool is_in_ranges(int number, std::string_view ranges) {
  return std::ranges::any_of(split(trim(ranges), ','), [&](std::string_view range) {
    const std::vector<std::string_view> ends = split(range, '-');
    return parse_integer(ends.back()) >= number && parse_integer(ends.front()) <= number;
  });
}

}  // namespace

Topology::Place Topology::place_of(int processor) const {
  const std::filesystem::path own =
      root_ / ("sys/devices/system/cpu/cpu" + std::to_string(processor));
  const auto first_number_in = [&](const char* file, int otherwise) {
    int number = 0;
    return std::ifstream(own / "topology" / file) >> number ? number : otherwise;
  };
  // A core goes by its first processor, because core_id may repeat within a socket.
  Place place{first_number_in("physical_package_id", 0), 0,
              first_number_in("thread_siblings_list", processor)};
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(own, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("node"))
      place.domain = static_cast<int>(parse_integer(name.substr(4)).value_or(place.domain));
  }
  return place;
}

CoreList Topology::ordered(std::vector<int> processors) const {
  std::set<std::pair<Place, int>> sorted;
  for (const int processor : processors) sorted.emplace(place_of(processor), processor);
  std::ranges::transform(sorted, processors.begin(), &std::pair<Place, int>::second);
  return processors;
}

CoreList Topology::one_for_each_core(const CoreList& processors) const {
  std::set<Place> seen;
  CoreList firsts;
  for (const int processor : processors) {
    if (seen.insert(place_of(processor)).second) firsts.push_back(processor);
  }
  return firsts;
}

int Topology::count_numa_domains(const CoreList& processors) const {
  std::set<int> domains;
  for (const int processor : processors) domains.insert(place_of(processor).domain);
  return static_cast<int>(domains.size());
}

CoreList Topology::near_device(CoreList processors, const std::string& pci_address) const {
  const std::string near =
      read_field(root_ / "sys/bus/pci/devices" / pci_address / "local_cpulist", "").value_or("");
  std::erase_if(processors, [&](int processor) { return !is_in_ranges(processor, near); });
  return processors;
}

CoreList Topology::in_sockets_of(CoreList processors, const CoreList& others) const {
  std::set<int> sockets;
  for (const int other : others) sockets.insert(place_of(other).socket);
  std::erase_if(processors,
                [&](int processor) { return !sockets.contains(place_of(processor).socket); });
  return processors;
}

bool openmp_binds_threads() {
  return omp_get_proc_bind() != omp_proc_bind_false && omp_get_num_places() > 0;
}

CoreList own_processors() {
  if (openmp_binds_threads()) return Topology().ordered(processors_in_openmp_places());
  const AffinityMask mask = current_mask();
  std::vector<int> processors;
  constexpr int capacity = 8 * sizeof mask;
  for (int i = 0; i < capacity; ++i) {
    if (CPU_ISSET_S(i, sizeof mask, mask.data())) processors.push_back(i);
  }
  return Topology().ordered(std::move(processors));
}

void bind_to(const CoreList& processors) {
  set_affinity(processors);
  std::error_code ignored;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    if (const auto thread = parse_integer(task.path().filename().string()))
      set_affinity(processors, static_cast<pid_t>(*thread));
  }
}

void restart_without_openmp_binding(char** arguments) {
  bind_to(own_processors());
  // The variables go, since libraries differ in whether OMP_PROC_BIND=false overrides them.
  for (const char* name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"})
    unsetenv(name);
  execv(std::filesystem::read_symlink("/proc/self/exe").c_str(), arguments);
}

Pin::Pin(int processor) : before_(current_mask()) { set_affinity({&processor, 1}); }

Pin::~Pin() { sched_setaffinity(0, sizeof before_, before_.data()); }

}  // namespace residua
