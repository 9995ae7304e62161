#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "backend/backend.h"

namespace residua {

struct ConvProblem;

/// Filters in their kernels' layouts, for programs in which only the host changes them.
class FilterCache {
 public:
  struct Entry {
    const std::byte* filter;
    Index bytes;
    DeviceMemory packed;
    bool fresh = false;
  };

  explicit FilterCache(Backend& backend) : backend_(backend) {}

  [[nodiscard]] std::shared_ptr<Entry> add(const void* filter, Index bytes, Index packed_bytes);
  /// These bytes have changed.
  void forget(const std::byte* start, Index bytes);

 private:
  Backend& backend_;
  std::vector<std::weak_ptr<Entry>> entries_;
};

/// Where a launch packs its filter: in the problem's cache, or else anew in `scratch` at every
/// call.
class PackedFilter {
 public:
  PackedFilter() = default;
  PackedFilter(const ConvProblem& problem, const void* filter, Index packed_bytes, void* scratch);

  [[nodiscard]] std::byte* bytes() const { return packed_; }
  [[nodiscard]] float* floats() const { return reinterpret_cast<float*>(packed_); }
  /// If it says so, the caller must.
  [[nodiscard]] bool needs_packing() const {
    return !entry_ || !std::exchange(entry_->fresh, true);
  }

 private:
  std::shared_ptr<FilterCache::Entry> entry_;
  std::byte* packed_ = nullptr;
};

}  // namespace residua
