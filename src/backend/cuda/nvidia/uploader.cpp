#include "backend/cuda/nvidia/uploader.h"

#include <algorithm>
#include <cstring>

#include "backend/cuda/nvidia/status.h"

namespace residua::cuda {

StreamOwner make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return {stream, cudaStreamDestroy};
}

EventOwner make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return {event, cudaEventDestroy};
}

Uploader::Uploader(cudaStream_t main)
    : main_(main), pinned_(nullptr, cudaFreeHost), staging_(nullptr, cudaFree) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, slot_count * slot_bytes), "pinning host memory");
  pinned_.reset(memory);
  check(cudaMalloc(&memory, slot_count * slot_bytes), "allocating the staging area");
  staging_.reset(memory);
}

void Uploader::upload(std::byte* device, const std::byte* host, Index bytes) {
  constexpr const char* doing = "copying to the GPU";
  for (Index done = 0; done < bytes; done += slot_bytes) {
    const Index count = std::min(slot_bytes, bytes - done);
    const Slot& slot = slots_.at(next_slot_);
    std::byte* pinned = static_cast<std::byte*>(pinned_.get()) + next_slot_ * slot_bytes;
    std::byte* staging = static_cast<std::byte*>(staging_.get()) + next_slot_ * slot_bytes;
    next_slot_ = (next_slot_ + 1) % slot_count;

    // An event that was never recorded counts as complete.
    check(cudaEventSynchronize(slot.placed.get()), doing);
    std::memcpy(pinned, host + done, count);
    check(cudaMemcpyAsync(staging, pinned, count, cudaMemcpyHostToDevice, copying_.get()), doing);
    check(cudaEventRecord(slot.staged.get(), copying_.get()), doing);
    check(cudaStreamWaitEvent(main_, slot.staged.get(), 0), doing);
    check(cudaMemcpyAsync(device + done, staging, count, cudaMemcpyDeviceToDevice, main_), doing);
    check(cudaEventRecord(slot.placed.get(), main_), doing);
  }
}

}  // namespace residua::cuda
