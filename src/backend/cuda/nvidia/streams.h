#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>

#include "backend/cuda/nccl.h"

namespace residua::cuda {

using StreamOwner = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;
using EventOwner = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;
using PinnedMemory = std::unique_ptr<std::byte, decltype(&cudaFreeHost)>;

[[nodiscard]] StreamOwner make_stream();
[[nodiscard]] EventOwner make_event(unsigned flags);
[[nodiscard]] PinnedMemory allocate_pinned(Index bytes);

/// Tells whether the GPU has passed the event. An event that was never recorded counts as passed.
[[nodiscard]] bool has_happened(const EventOwner& event, const char* doing);

/// The stream that runs the steps. The host waits for it only through this class, because behind a
/// collective a plain wait might never return.
class MainStream {
 public:
  [[nodiscard]] cudaStream_t get() const { return stream_.get(); }

  /// Makes every later wait poll `check_for_faults`, which throws to end the wait.
  void poll_while_waiting(std::function<void()> check_for_faults) {
    check_for_faults_ = std::move(check_for_faults);
  }

  void record(const EventOwner& event, const char* doing) const;
  void wait_for(const EventOwner& event, const char* doing) const;
  /// Waits for all the work that has been queued on the stream.
  void drain(const char* doing) const;

 private:
  StreamOwner stream_ = make_stream();
  EventOwner drained_ = make_event(cudaEventDisableTiming);
  std::function<void()> check_for_faults_;
};

/// Returns the stream for NCCL's all-reduces. `main` must outlive it.
[[nodiscard]] std::unique_ptr<SideStream> make_side_stream(const MainStream& main);

}  // namespace residua::cuda
