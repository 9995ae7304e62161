#include "backend/cuda/nvidia/streams.h"

#include <thread>

#include "backend/cuda/nvidia/status.h"

namespace residua::cuda {
namespace {

constexpr const char* ordering = "ordering communication";

StreamOwner make_urgent_stream() {
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), ordering);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, highest), ordering);
  return {stream, cudaStreamDestroy};
}

class CudaSideStream final : public SideStream {
 public:
  explicit CudaSideStream(const MainStream& main) : main_(main) {}

  [[nodiscard]] Stream fork() override {
    main_.record(forked_, ordering);
    check(cudaStreamWaitEvent(side_.get(), forked_.get(), 0), ordering);
    return side_.get();
  }

  void rejoin(bool timed) override {
    if (timed) note_time(began_waiting_);
    check(cudaEventRecord(done_.get(), side_.get()), ordering);
    check(cudaStreamWaitEvent(main_.get(), done_.get(), 0), ordering);
    if (timed) note_time(ended_waiting_);
  }

  void drain() override {
    check(cudaEventRecord(done_.get(), side_.get()), ordering);
    main_.wait_for(done_, ordering);
  }

  [[nodiscard]] double waited_seconds() const override {
    float milliseconds = 0;
    if (cudaEventElapsedTime(&milliseconds, began_waiting_.get(), ended_waiting_.get()) !=
        cudaSuccess) {
      cudaGetLastError();  // No program with collectives has run yet.
    }
    return milliseconds / 1e3;
  }

 private:
  // Inside a CUDA graph, an ordinary event only orders the nodes. It must be external to keep time.
  void note_time(const EventOwner& event) const {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(main_.get(), &capture), ordering);
    check(
        cudaEventRecordWithFlags(event.get(), main_.get(),
                                 capture == cudaStreamCaptureStatusNone ? cudaEventRecordDefault
                                                                        : cudaEventRecordExternal),
        ordering);
  }

  const MainStream& main_;
  /// This stream outranks the main one, or a bucket would wait for the whole backward pass.
  StreamOwner side_ = make_urgent_stream();
  EventOwner forked_ = make_event(cudaEventDisableTiming);
  EventOwner done_ = make_event(cudaEventDisableTiming);
  EventOwner began_waiting_ = make_event(cudaEventDefault);
  EventOwner ended_waiting_ = make_event(cudaEventDefault);
};

}  // namespace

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

std::unique_ptr<SideStream> make_side_stream(const MainStream& main) {
  return std::make_unique<CudaSideStream>(main);
}

}  // namespace residua::cuda
