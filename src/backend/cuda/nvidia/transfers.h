// Copies between the host and the GPU. All of them go through pinned memory. With pageable memory,
// CUDA blocks the host until the stream has caught up, and after an NCCL fault that wait would
// never end.
#pragma once

#include <array>

#include "backend/backend.h"
#include "backend/cuda/nvidia/streams.h"

namespace residua::cuda {

/// Copies from the host without waiting for the running step. Bytes cross the bus from pinned
/// memory on a second stream into a staging area, and the main stream moves them into place in its
/// turn. Both areas are rings of slots, so the host waits only when it is a whole ring ahead.
class Uploader {
 public:
  static constexpr Index slot_bytes = Index{8} << 20;
  static constexpr Index slot_count = 32;  // The ring holds a batch of 1,500 ImageNet images.

  explicit Uploader(const MainStream& main);

  void upload(std::byte* device, const std::byte* host, Index bytes);

 private:
  struct Slot {
    EventOwner placed = make_event(cudaEventDisableTiming);
  };

  const MainStream& main_;
  PinnedMemory pinned_ = allocate_pinned(slot_count * slot_bytes);
  std::unique_ptr<void, decltype(&cudaFree)> staging_{nullptr, cudaFree};
  StreamOwner copying_ = make_stream();
  EventOwner staged_ = make_event(cudaEventDisableTiming);
  std::array<Slot, slot_count> slots_;
  Index slot_ = 0;
  /// This counts the bytes taken from the current slot. Small copies share a slot, or a step with
  /// many of them would use up the ring.
  Index used_bytes_ = 0;
};

class Downloader {
 public:
  explicit Downloader(const MainStream& main) : main_(main) {}

  /// Waits for the kernels started so far, and then copies.
  void download(std::byte* host, const std::byte* device, Index bytes);

  /// The downloader must outlive the result.
  [[nodiscard]] std::unique_ptr<Readback> make_readback(std::vector<DeviceRange> ranges);
  /// Implements Backend::idle_seconds().
  [[nodiscard]] double seconds_since_last_readback();

 private:
  class PinnedReadback;

  static constexpr Index piece_bytes = Index{8} << 20;

  const MainStream& main_;
  PinnedMemory pinned_ = allocate_pinned(piece_bytes);
  /// This event follows the copies of the Readback that was started last.
  EventOwner read_back_ = make_event(cudaEventDefault);
  EventOwner now_ = make_event(cudaEventDefault);
  bool has_read_back_ = false;
};

}  // namespace residua::cuda
