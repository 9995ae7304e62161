#include "backend/filter_cache.h"

#include "backend/convolution.h"

namespace residua {

std::shared_ptr<FilterCache::Entry> FilterCache::add(const void* filter, Index bytes,
                                                     Index packed_bytes) {
  std::erase_if(entries_, [](const std::weak_ptr<Entry>& entry) { return entry.expired(); });
  auto entry = std::make_shared<Entry>(
      Entry{static_cast<const std::byte*>(filter), bytes, backend_.allocate(packed_bytes)});
  entries_.push_back(entry);
  return entry;
}

void FilterCache::forget(const std::byte* start, Index bytes) {
  const std::less<> before;
  for (const std::weak_ptr<Entry>& held : entries_) {
    const std::shared_ptr<Entry> entry = held.lock();
    if (entry && before(start, entry->filter + entry->bytes) &&
        before(entry->filter, start + bytes))
      entry->fresh = false;
  }
}

PackedFilter::PackedFilter(const ConvProblem& problem, const void* filter, Index packed_bytes,
                           void* scratch)
    : entry_(problem.cache == nullptr
                 ? nullptr
                 : problem.cache->add(filter, problem.w.elements() * size_of(DType::f32),
                                      packed_bytes)),
      packed_(entry_ ? entry_->packed.get() : static_cast<std::byte*>(scratch)) {}

}  // namespace residua
