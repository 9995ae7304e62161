#include "backend/cuda/nvidia/nccl_library.h"

#include "backend/cuda/nvidia/libraries.h"
#include "backend/cuda/nvidia/status.h"
#include "base/modules.h"

#if __has_include(<nccl.h>)
#include <nccl.h>

using Declared = residua::cuda::NcclApi;
static_assert(sizeof(ncclUniqueId) == sizeof(Declared::UniqueId));
static_assert(ncclInProgress == Declared::in_progress);
static_assert(ncclSum == Declared::sum && ncclAvg == Declared::mean);
static_assert(ncclFloat16 == Declared::f16 && ncclFloat32 == Declared::f32);
static_assert(ncclFloat64 == Declared::f64 && ncclBfloat16 == Declared::bf16);
#endif

namespace residua::cuda {
namespace {

constexpr const char* ordering = "ordering communication";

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
  static StreamOwner make_urgent_stream() {
    int lowest = 0;
    int highest = 0;
    check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), ordering);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, highest), ordering);
    return {stream, cudaStreamDestroy};
  }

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
  StreamOwner side_ = make_urgent_stream();
  EventOwner forked_ = make_event(cudaEventDisableTiming);
  EventOwner done_ = make_event(cudaEventDisableTiming);
  EventOwner began_waiting_ = make_event(cudaEventDefault);
  EventOwner ended_waiting_ = make_event(cudaEventDefault);
};

}  // namespace

NcclApi load_nccl() {
  void* library = open_nccl_library();
  NcclApi api{};
  find_symbol(library, "ncclGetVersion", api.get_version);
  find_symbol(library, "ncclGetErrorString", api.error_text);
  find_symbol(library, "ncclGetUniqueId", api.get_unique_id);
  find_symbol(library, "ncclCommInitRank", api.join);
  find_symbol(library, "ncclAllReduce", api.all_reduce);
  find_symbol(library, "ncclCommDestroy", api.destroy);
  find_symbol(library, "ncclCommGetAsyncError", api.get_async_error);
  find_symbol(library, "ncclGetLastError", api.last_error);
  find_symbol(library, "ncclCommAbort", api.abort);
  return api;
}

std::unique_ptr<SideStream> make_side_stream(const MainStream& main) {
  return std::make_unique<CudaSideStream>(main);
}

}  // namespace residua::cuda
