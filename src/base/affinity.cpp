#include "base/affinity.h"

#include <algorithm>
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

void set_affinity(std::span<const int> processors) {
  AffinityMask mask{};
  for (const int processor : processors) CPU_SET_S(processor, sizeof mask, mask.data());
  sched_setaffinity(0, sizeof mask, mask.data());
}

}  // namespace

Topology::Place Topology::place_of(int processor) const {
  const std::filesystem::path own = folder_ / ("cpu" + std::to_string(processor));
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

CoreList own_processors() {
  const AffinityMask mask = current_mask();
  std::vector<int> processors;
  constexpr int capacity = 8 * sizeof mask;
  for (int i = 0; i < capacity; ++i) {
    if (CPU_ISSET_S(i, sizeof mask, mask.data())) processors.push_back(i);
  }
  return Topology().ordered(std::move(processors));
}

void bind_to(const CoreList& processors) { set_affinity(processors); }

Pin::Pin(int processor) : before_(current_mask()) { set_affinity({&processor, 1}); }

Pin::~Pin() { sched_setaffinity(0, sizeof before_, before_.data()); }

}  // namespace residua
