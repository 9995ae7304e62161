#include "backend/cuda/nvidia/streams.h"

#include <thread>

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

PinnedMemory allocate_pinned(Index bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "pinning host memory");
  return {static_cast<std::byte*>(memory), cudaFreeHost};
}

bool has_happened(const EventOwner& event, const char* doing) {
  const cudaError_t status = cudaEventQuery(event.get());
  if (status == cudaErrorNotReady) {
    cudaGetLastError();  // Keeps this status from failing the next kernel's check.
    return false;
  }
  check(status, doing);
  return true;
}

void MainStream::record(const EventOwner& event, const char* doing) const {
  check(cudaEventRecord(event.get(), get()), doing);
}

void MainStream::wait_for(const EventOwner& event, const char* doing) const {
  if (!check_for_faults_) {
    check(cudaEventSynchronize(event.get()), doing);
    return;
  }
  // Faults are also checked once after the event, since an NCCL kernel that gives up leaves wrong
  // sums behind.
  for (bool happened = false; !happened; std::this_thread::yield()) {
    happened = has_happened(event, doing);
    check_for_faults_();
  }
}

void MainStream::drain(const char* doing) const {
  record(drained_, doing);
  wait_for(drained_, doing);
}

}  // namespace residua::cuda
