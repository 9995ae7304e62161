#include "backend/cuda/nvidia/cuda_backend.h"

#include <bit>
#include <limits>

#include "backend/cuda/gpu_backend.h"
#include "backend/cuda/nvidia/cudnn_library.h"
#include "backend/cuda/nvidia/cusolver_library.h"
#include "backend/cuda/nvidia/nccl_library.h"
#include "backend/cuda/nvidia/nvjpeg_library.h"
#include "backend/cuda/nvidia/status.h"
#include "backend/cuda/nvidia/uploader.h"
#include "backend/cuda/workbench.h"
#include "base/parallel.h"
#include "base/text.h"
#include "comm/world.h"

namespace residua::cuda {
namespace {

using Handle = std::shared_ptr<cudnnContext>;

cudaDeviceProp open_device(int local_rank) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    fail("there is no NVIDIA driver, or it is too old for CUDA {}. Check it with nvidia-smi.",
         CUDART_VERSION / 1000);
  }
  check(status, "looking for a GPU");
  check(cudaSetDevice(local_rank % count), "opening the GPU");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, local_rank % count), "asking about the GPU");
  return properties;
}

Handle make_handle(cudaStream_t stream) {
  cudnnHandle_t raw = nullptr;
  check(cudnnCreate(&raw), "starting");
  Handle handle(raw, cudnnDestroy);
  check(cudnnSetStream(raw, stream), "starting");
  return handle;
}

std::string dotted(int cuda_version) {
  return fmt::format("{}.{}", cuda_version / 1000, cuda_version / 10 % 100);
}

/// A base class, so that it is made before GpuBackend's plans and outlives them.
struct Context {
  explicit Context(int local_rank) : properties(open_device(local_rank)) {}

  cudaDeviceProp properties;
  StreamOwner main = make_stream();
  Handle handle = make_handle(main.get());
};

class CudaBackend final : private Context, public GpuBackend {
 public:
  CudaBackend(bool deterministic, int local_rank)
      : Context(local_rank), GpuBackend(deterministic) {}
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;
  ~CudaBackend() override { cudaStreamSynchronize(main.get()); }

  [[nodiscard]] DeviceInfo info() const override {
    DeviceInfo info{"cuda", fmt::format("{} (sm_{})", std::string(properties.name), capability()),
                    thread_count(), library_versions()};
    if (nccl() != nullptr) info.libraries["NCCL"] = nccl()->version();
    // As nvidia-smi -L writes it.
    info.identity =
        "GPU-" + format_uuid(std::bit_cast<std::array<unsigned char, 16>>(properties.uuid));
    return info;
  }

  [[nodiscard]] bool supports(Precision precision) const override {
    return chip_supports(capability(), precision);
  }

  [[nodiscard]] Index available_bytes() const override {
    std::size_t unused = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&unused, &total), "asking for the free memory");
    const Index for_code_and_graphs = Index{world().size() > 1 ? 1536 : 512} << 20;  // And NCCL.
    return std::max<Index>(0, static_cast<Index>(unused) - for_code_and_graphs);
  }

  [[nodiscard]] DeviceMemory allocate(Index bytes) override {
    const auto length = static_cast<std::size_t>(std::max<Index>(bytes, 1));
    void* raw = nullptr;
    check(cudaMalloc(&raw, length), "allocating memory");
    DeviceMemory memory(static_cast<std::byte*>(raw), [stream = main.get()](std::byte* start) {
      cudaStreamSynchronize(stream);
      cudaFree(start);
    });
    check(cudaMemsetAsync(raw, 0, length, main.get()), "clearing memory");
    return memory;
  }

  void upload(std::byte* device, const void* host, Index bytes) override {
    uploader_.upload(device, static_cast<const std::byte*>(host), bytes);
  }

  void download(void* host, const std::byte* device, Index bytes) override {
    check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, main.get()),
          "copying from the GPU");
    synchronize();
  }

  void synchronize() override { check(cudaStreamSynchronize(main.get()), "running kernels"); }

  [[nodiscard]] Kernel seal(std::vector<Kernel> kernels) override {
    constexpr const char* doing = "capturing the step as a graph";
    const Kernel all = in_sequence(std::move(kernels));
    cudaGraph_t raw_graph = nullptr;
    check(cudaStreamBeginCapture(main.get(), cudaStreamCaptureModeThreadLocal), doing);
    try {
      all();
    } catch (...) {
      if (cudaStreamEndCapture(main.get(), &raw_graph) == cudaSuccess) cudaGraphDestroy(raw_graph);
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
    constexpr Index scratch_bytes = Index{512} << 20;  // About 900 of ImageNet's photos.
    return make_gpu_decoder(*this, open_nvjpeg(main.get()), batch, scratch_bytes);
  }

  [[nodiscard]] bool can_solve() const override { return cusolver_is_installed(); }

  void solve(std::span<SymmetricProblem> problems) override {
    if (!solver_) solver_ = open_cusolver(*this, main.get());
    for (SymmetricProblem& problem : problems) solver_(problem);
  }

  [[nodiscard]] std::unique_ptr<Nccl> open_nccl() override {
    return std::make_unique<Nccl>(load_nccl(), make_side_stream(main.get()), world());
  }

  [[nodiscard]] Stream stream() const override { return main.get(); }
  [[nodiscard]] const ConvLibrary& conv_library() const override { return library_; }

  [[nodiscard]] double seconds_of(const Kernel& kernel) override {
    constexpr const char* doing = "timing a kernel";
    float shortest = std::numeric_limits<float>::max();
    for (int round = 0; round < 3; ++round) {
      // The first run keeps the GPU busy while the host starts the one that is timed.
      kernel();
      check(cudaEventRecord(start_.get(), main.get()), doing);
      kernel();
      check(cudaEventRecord(stop_.get(), main.get()), doing);
      check(cudaEventSynchronize(stop_.get()), doing);
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), doing);
      shortest = std::min(shortest, milliseconds);
      if (shortest > 5) break;  // Long enough to trust, and too long to repeat.
    }
    return shortest / 1e3;
  }

 private:
  [[nodiscard]] int capability() const { return 10 * properties.major + properties.minor; }

  ConvLibrary library_ = cudnn_library(handle.get());
  Uploader uploader_{main.get()};
  Solver solver_;
  EventOwner start_ = make_event(cudaEventDefault);
  EventOwner stop_ = make_event(cudaEventDefault);
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(bool deterministic, int local_rank) {
  auto backend = std::make_unique<CudaBackend>(deterministic, local_rank);
  // Fails now, while another device can still be chosen, if the module has no code for this chip.
  std::ignore = Workbench(*backend).noise({});
  backend->synchronize();
  return backend;
}

std::map<std::string, std::string> library_versions() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  return {{"CUDA", dotted(CUDART_VERSION)},
          {"cuDNN", cudnn_version()},
          {"driver for CUDA", driver > 0 ? dotted(driver) : "none"}};
}

}  // namespace residua::cuda
