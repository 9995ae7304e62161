#include "rehearsal/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <utility>

#include "rehearsal/streams.h"

namespace rehearsal {
namespace {

struct Allocation {
  Space space;
  Index bytes;
  /// Without the guard page.
  void* pages;
  Index page_bytes;
  bool exposed = false;

  void protect(bool readable) {
    if (space != Space::device || std::exchange(exposed, readable) == readable) return;
    mprotect(pages, page_bytes, readable ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
};

using Allocations = std::map<const std::byte*, Allocation>;

Allocations& allocations() {
  static Allocations all;
  return all;
}

Allocations::value_type* holding(const void* address) {
  auto entry = allocations().upper_bound(static_cast<const std::byte*>(address));
  if (entry == allocations().begin()) return nullptr;
  --entry;
  return address < entry->first + entry->second.bytes ? &*entry : nullptr;
}

Index used_device_bytes = 0;

}  // namespace

Index total_device_bytes() { return control("MEMORY_MIB").value_or(chip().memory_mib) << 20; }

Index free_device_bytes() { return total_device_bytes() - used_device_bytes; }

void* allocate(Space space, Index bytes) {
  if (space == Space::device && bytes > free_device_bytes()) return nullptr;
  const Index page = sysconf(_SC_PAGESIZE);
  const Index page_bytes = residua::round_up(bytes, page);
  void* pages = mmap(nullptr, page_bytes + page, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  demand(pages != MAP_FAILED, "the host has room for the rehearsal");
  if (space == Space::pinned) mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
  if (space == Space::device) used_device_bytes += bytes;
  std::byte* start = static_cast<std::byte*>(pages) + page_bytes - residua::round_up(bytes, 256);
  allocations().emplace(start, Allocation{space, bytes, pages, page_bytes});
  return start;
}

void release(Space space, void* start) {
  const auto entry = allocations().find(static_cast<const std::byte*>(start));
  demand(entry != allocations().end() && entry->second.space == space,
         "only the start of a live allocation is freed, by the matching call");
  const Allocation& freed = entry->second;
  if (space == Space::device) used_device_bytes -= freed.bytes;
  madvise(freed.pages, freed.page_bytes, MADV_DONTNEED);
  mprotect(freed.pages, freed.page_bytes, PROT_NONE);
  allocations().erase(entry);
}

bool lies_in(Space space, const void* start, Index bytes) {
  const auto* entry = holding(start);
  return entry != nullptr && entry->second.space == space &&
         static_cast<const std::byte*>(start) + bytes <= entry->first + entry->second.bytes;
}

void expose(const void* address) {
  auto* entry = holding(address);
  demand(entry != nullptr, "memory outlives the work that uses it");
  entry->second.protect(true);
}

void expose_all() {
  for (auto& entry : allocations()) entry.second.protect(true);
}

void conceal() {
  for (auto& entry : allocations()) entry.second.protect(false);
}

}  // namespace rehearsal
