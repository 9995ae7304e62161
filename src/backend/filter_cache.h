#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "backend/backend.h"

namespace residua {

struct ConvProblem;

/// Keeps filters packed in their kernels' layouts from one call to the next. It serves programs in
/// which only the host changes the filters, as in inference.
class FilterCache {
 public:
  struct Entry {
    const std::byte* filter;
    Index bytes;
    DeviceMemory packed;
    bool fresh = false;
  };

  explicit FilterCache(Backend& backend) : backend_(backend) {}

  /// Allocates room for a packed filter, which is freed when the caller drops the entry.
  [[nodiscard]] std::shared_ptr<Entry> add(const void* filter, Index bytes, Index packed_bytes);
  /// Marks as stale every entry whose filter overlaps these bytes. Each upload must call it.
  void forget(const std::byte* start, Index bytes);

 private:
  Backend& backend_;
  std::vector<std::weak_ptr<Entry>> entries_;
};

/// The place where a launch packs its filter: the problem's cache if it has one, or else `scratch`,
/// where the filter must be packed again at every call.
class PackedFilter {
 public:
  PackedFilter() = default;
  PackedFilter(const ConvProblem& problem, const void* filter, Index packed_bytes, void* scratch);

  [[nodiscard]] std::byte* bytes() const { return packed_; }
  [[nodiscard]] float* floats() const { return reinterpret_cast<float*>(packed_); }
  /// If this returns true, the caller must pack the filter, because the entry now counts as fresh.
  [[nodiscard]] bool needs_packing() const {
    return !entry_ || !std::exchange(entry_->fresh, true);
  }

 private:
  std::shared_ptr<FilterCache::Entry> entry_;
  std::byte* packed_ = nullptr;
};

}  // namespace residua
