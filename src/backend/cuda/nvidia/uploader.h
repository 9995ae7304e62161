#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <memory>

#include "base/index.h"

namespace residua::cuda {

using StreamOwner = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;
using EventOwner = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

[[nodiscard]] StreamOwner make_stream();
[[nodiscard]] EventOwner make_event(unsigned flags);

/// Copies from the host without waiting for the running step. Bytes cross the bus from pinned
/// memory on a second stream into a staging area, and the main stream moves them into place in its
/// turn.
class Uploader {
 public:
  explicit Uploader(cudaStream_t main);

  void upload(std::byte* device, const std::byte* host, Index bytes);

 private:
  static constexpr Index slot_bytes = Index{8} << 20;
  static constexpr Index slot_count = 32;  // A batch of 1,500 ImageNet images.

  struct Slot {
    EventOwner staged = make_event(cudaEventDisableTiming);
    EventOwner placed = make_event(cudaEventDisableTiming);
  };

  cudaStream_t main_;
  std::unique_ptr<void, decltype(&cudaFreeHost)> pinned_;
  std::unique_ptr<void, decltype(&cudaFree)> staging_;
  StreamOwner copying_ = make_stream();
  std::array<Slot, slot_count> slots_;
  Index next_slot_ = 0;
};

}  // namespace residua::cuda
