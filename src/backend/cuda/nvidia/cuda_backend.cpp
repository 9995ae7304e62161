// The back end on a real GPU: memory, CUDA graphs and timing through the CUDA runtime, and the
// entry point of the module. All decisions are made in GpuBackend.
#include "backend/cuda/nvidia/cuda_backend.h"

#include <bit>
#include <limits>

#include "backend/cuda/autotune.h"
#include "backend/cuda/gpu_backend.h"
#include "backend/cuda/gpu_image_store.h"
#include "backend/cuda/nvidia/cudnn_library.h"
#include "backend/cuda/nvidia/libraries.h"
#include "backend/cuda/nvidia/status.h"
#include "backend/cuda/nvidia/transfers.h"
#include "base/parallel.h"
#include "base/text.h"
#include "comm/world.h"

namespace residua::cuda {
namespace {

using Handle = std::shared_ptr<cudnnContext>;

int capability_of(const cudaDeviceProp& properties) {
  return 10 * properties.major + properties.minor;
}

Index count_gpus() {
  require_driver();
  int count = 0;
  check(cudaGetDeviceCount(&count), "looking for a GPU");
  return count;
}

cudaDeviceProp open_device(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "asking about the GPU");
  prepare_cudnn(capability_of(properties));
  check(cudaSetDevice(device), "opening the GPU");
  return properties;
}

Index free_bytes() {
  std::size_t unused = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&unused, &total), "asking for the free memory");
  return static_cast<Index>(unused);
}

Handle make_handle(cudaStream_t stream) {
  cudnnHandle_t raw = nullptr;
  check(cudnnCreate(&raw), "starting");
  Handle handle(raw, cudnnDestroy);
  check(cudnnSetStream(raw, stream), "starting");
  return handle;
}

/// This is a base class so that it is constructed before GpuBackend's plans and memory, and
/// outlives them.
struct Context {
  explicit Context(int local_rank) : device(static_cast<int>(local_rank % count_gpus())) {}

  int device;
  cudaDeviceProp properties = open_device(device);
  MainStream main;
  Handle handle = make_handle(main.get());
  Index allocated_bytes = 0;
};

class CudaBackend final : private Context, public GpuBackend {
 public:
  explicit CudaBackend(const DeviceRequest& request)
      : Context(request.local_rank),
        GpuBackend(capability_of(properties), properties.multiProcessorCount,
                   static_cast<Index>(properties.totalGlobalMem), request) {}
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;
  ~CudaBackend() override { cudaStreamSynchronize(main.get()); }

  [[nodiscard]] DeviceInfo info() const override {
    DeviceInfo info{"cuda", fmt::format("{} (sm_{})", std::string(properties.name), capability()),
                    thread_count(), library_versions()};
    if (nccl() != nullptr) info.libraries["NCCL"] = nccl()->version();
    // The identity has the form that nvidia-smi -L prints.
    info.identity =
        "GPU-" + format_uuid(std::bit_cast<std::array<unsigned char, 16>>(properties.uuid));
    info.pci_address = fmt::format("{:04x}:{:02x}:{:02x}.0", properties.pciDomainID,
                                   properties.pciBusID, properties.pciDeviceID);
    return info;
  }

  // Code that the libraries have loaded since the start counts against the reserve, which was kept
  // for that purpose.
  [[nodiscard]] Index available_bytes() const override {
    constexpr Index for_nccl = Index{1} << 30;
    constexpr Index least_reserve = Index{256} << 20;
    const Index reserve = memory_reserve(total_bytes()) + (world().size() > 1 ? for_nccl : 0);
    const Index unused = free_bytes();
    const Index loaded = std::max<Index>(0, free_at_start_ - allocated_bytes - unused);
    return std::max<Index>(0, unused - std::max(reserve - loaded, least_reserve));
  }

  [[nodiscard]] DeviceMemory allocate(Index bytes) override {
    const Index length = std::max<Index>(bytes, 1);
    void* raw = nullptr;
    if (const cudaError_t status = cudaMalloc(&raw, length); status != cudaSuccess) {
      check(status, fmt::format("allocating {}, with {} free", format_bytes(length),
                                format_bytes(free_bytes()))
                        .c_str());
    }
    allocated_bytes += length;
    DeviceMemory memory(static_cast<std::byte*>(raw),
                        [&context = static_cast<Context&>(*this), length](std::byte* start) {
                          cudaStreamSynchronize(context.main.get());
                          cudaFree(start);
                          context.allocated_bytes -= length;
                        });
    check(cudaMemsetAsync(raw, 0, length, main.get()), "clearing memory");
    return memory;
  }

  void upload(std::byte* to, const void* host, Index bytes) override {
    uploader_.upload(to, static_cast<const std::byte*>(host), bytes);
  }

  // upload() first copies into pinned memory, which is slower than a sound PCIe link.
  [[nodiscard]] Kernel make_bulk_upload(std::byte* to, Index bytes) override {
    const std::shared_ptr<std::byte> pinned = allocate_pinned(bytes);
    return [to, bytes, pinned, stream = main.get()] {
      check(cudaMemcpyAsync(to, pinned.get(), bytes, cudaMemcpyHostToDevice, stream),
            "copying to the GPU");
    };
  }

  void download(void* host, const std::byte* from, Index bytes) override {
    enter_from_this_thread();
    downloader_.download(static_cast<std::byte*>(host), from, bytes);
  }

  void download_strided(void* host, const std::byte* from, Strided pieces) override {
    enter_from_this_thread();
    GpuBackend::download_strided(host, from, pieces);
  }

  [[nodiscard]] std::unique_ptr<Readback> make_readback(std::vector<DeviceRange> ranges) override {
    return downloader_.make_readback(std::move(ranges));
  }

  [[nodiscard]] bool queues_readbacks() const override { return true; }

  void synchronize() override { main.drain("running kernels"); }

  [[nodiscard]] double idle_seconds() override { return downloader_.seconds_since_last_readback(); }

  [[nodiscard]] Kernel capture(const Kernel& all) override {
    constexpr const char* doing = "capturing the step as a graph";
    cudaGraph_t raw_graph = nullptr;
    check(cudaStreamBeginCapture(main.get(), cudaStreamCaptureModeThreadLocal), doing);
    try {
      all();
    } catch (...) {
      if (cudaStreamEndCapture(main.get(), &raw_graph) == cudaSuccess) cudaGraphDestroy(raw_graph);
      cudaGetLastError();  // Keeps the failed capture from failing the next kernel.
      throw;
    }
    check(cudaStreamEndCapture(main.get(), &raw_graph), doing);
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> graph(raw_graph,
                                                                         cudaGraphDestroy);
    cudaGraphExec_t raw = nullptr;
    check(cudaGraphInstantiate(&raw, graph.get(), cudaGraphInstantiateFlagUseNodePriority), doing);
    // `all` keeps the plans alive, whose code and constants the graph refers to.
    return [all, stream = main.get(),
            executable = std::shared_ptr<CUgraphExec_st>(raw, cudaGraphExecDestroy)] {
      check(cudaGraphLaunch(executable.get(), stream), "starting the step");
    };
  }

  [[nodiscard]] std::unique_ptr<DeviceDecoder> make_decoder(Shape batch) override {
    constexpr Index scratch_bytes = Index{512} << 20;  // It holds about 900 ImageNet photos.
    return make_gpu_decoder(*this, open_nvjpeg(device, largest_decoder_copy(batch)), batch,
                            scratch_bytes);
  }

  [[nodiscard]] std::unique_ptr<DeviceImageStore> make_image_store(Shape batch,
                                                                   Index budget) override {
    return make_gpu_image_store(*this, batch, budget);
  }

  [[nodiscard]] Kernel multiply(const MatrixProducts& products) override {
    if (!multiplier_) multiplier_ = open_cublas(*this, main.get());
    return multiplier_(products);
  }

  [[nodiscard]] bool can_solve() const override { return cusolver_is_installed(); }

  void solve(std::span<SymmetricProblem> problems) override {
    if (!solver_) solver_ = open_cusolver(*this, main.get());
    for (SymmetricProblem& problem : problems) solver_(problem);
  }

  [[nodiscard]] std::unique_ptr<Nccl> open_nccl() override {
    auto opened = std::make_unique<Nccl>(load_nccl(), make_side_stream(main), world());
    main.poll_while_waiting([watched = opened.get()] { watched->check_for_faults(); });
    return opened;
  }

  [[nodiscard]] Stream stream() const override { return main.get(); }
  [[nodiscard]] const ConvLibrary& conv_library() const override { return library_; }

  [[nodiscard]] double seconds_of(const Kernel& kernel) override {
    constexpr const char* doing = "timing a kernel";
    float shortest = std::numeric_limits<float>::max();
    for (int round = 0; round < 3; ++round) {
      // The first run keeps the GPU busy while the host starts the one that is timed.
      kernel();
      main.record(start_, doing);
      kernel();
      main.record(stop_, doing);
      main.wait_for(stop_, doing);
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), doing);
      shortest = std::min(shortest, milliseconds);
      if (shortest > 5) break;  // Such a time is reliable, and costly to measure again.
    }
    return shortest / 1e3;
  }

  /// CUDA keeps a current device for each thread, and a new thread starts on device 0.
  void enter_from_this_thread() const override { check(cudaSetDevice(device), "opening the GPU"); }

 private:
  ConvLibrary library_ =
      cudnn_library(handle.get(), total_bytes(),
                    [this](const std::string& reason) { note_transient_failure(reason); });
  Uploader uploader_{main};
  Downloader downloader_{main};
  Index free_at_start_ = free_bytes();
  Multiplier multiplier_;
  Solver solver_;
  EventOwner start_ = make_event(cudaEventDefault);
  EventOwner stop_ = make_event(cudaEventDefault);
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(const DeviceRequest& request) {
  auto backend = std::make_unique<CudaBackend>(request);
  // Running one kernel fails now if the module has no code for this chip, while `auto` can still
  // choose another device.
  std::ignore = TrialMemory(*backend).noise({});
  backend->synchronize();
  return backend;
}

}  // namespace residua::cuda

extern "C" __attribute__((visibility("default"))) const residua::CudaModule* residua_cuda_module() {
  static const residua::CudaModule table{RESIDUA_VERSION, residua::cuda::make_cuda_backend,
                                         residua::cuda::make_described_gpu,
                                         residua::cuda::make_planner, residua::cuda::count_gpus};
  return &table;
}
