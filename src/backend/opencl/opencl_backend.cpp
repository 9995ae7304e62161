#include "backend/opencl/clblast.h"
#include "backend/opencl/lowering.h"
#include "backend/opencl/transfers.h"
#include "backend/opencl_module.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/parallel.h"
#include "comm/world.h"

namespace residua::opencl {
namespace {

class OpenclBackend final : public Backend {
 public:
  OpenclBackend(const DeviceRequest& request, bool only_intel_gpu)
      : request_(request),
        only_intel_gpu_(only_intel_gpu),
        queue_(choose_hardware(only_intel_gpu, request.local_rank)) {
    // Compiling one file fails now if the driver's compiler is broken, while `auto` can still
    // choose another device.
    std::ignore = programs_.get("products", DType::f32);
    tune_clblast(queue_);
    if (!queue_.hardware().intel_gpu) return;
    try {
      onednn_.emplace(queue_, memory_, request.deterministic);
    } catch (const Error& error) {
      request.warn(fmt::format("{} has to use CLBlast, in fp32 and far below its speed, because {}",
                               queue_.hardware().name, error.what()));
    }
  }
  OpenclBackend(const OpenclBackend&) = delete;
  OpenclBackend& operator=(const OpenclBackend&) = delete;

  ~OpenclBackend() override { clFinish(queue_.get()); }

  [[nodiscard]] DeviceInfo info() const override {
    const Hardware& hardware = queue_.hardware();
    DeviceInfo info{
        only_intel_gpu_ ? "xpu" : "opencl",     hardware.name,     thread_count(),
        {{hardware.platform, hardware.driver}}, hardware.identity, hardware.pci_address};
    info.libraries[onednn_ ? "oneDNN" : "CLBlast"] = onednn_ ? onednn_version() : clblast_version();
    // Without a UUID, ranks that share a GPU go unnoticed.
    if (info.identity.empty() && hardware.kind != Hardware::Kind::processor)
      info.identity = fmt::format("OpenCL-{}", request_.local_rank);
    return info;
  }

  [[nodiscard]] bool supports(Precision precision) const override {
    return precision != Precision::fp64 && precision != Precision::tf32;
  }

  // CLBlast computes in fp32 whatever the precision, so only oneDNN gains by 16 bits.
  [[nodiscard]] Precision fastest_precision() const override {
    return onednn_ ? Precision::bf16 : Precision::fp32;
  }

  [[nodiscard]] bool shares_host_memory() const override { return false; }

  // OpenCL does not report how much memory other programs have taken.
  [[nodiscard]] Index available_bytes() const override {
    constexpr Index for_the_driver = Index{256} << 20;
    const Hardware& hardware = queue_.hardware();
    Index bytes = hardware.memory_bytes - memory_.allocated_bytes() - for_the_driver;
    if (!hardware.intel_gpu) bytes = std::min(bytes, hardware.largest_buffer_bytes);
    if (hardware.kind != Hardware::Kind::card)
      bytes = std::min(bytes, available_memory_bytes() / std::ssize(world().neighbours()));
    return std::max<Index>(bytes, 0);
  }

  [[nodiscard]] DeviceMemory allocate(Index bytes) override { return memory_.allocate(bytes); }

  void upload(std::byte* device, const void* host, Index bytes) override {
    uploader_.upload(memory_.locate(device), static_cast<const std::byte*>(host), bytes);
  }

  void download(void* host, const std::byte* device, Index bytes) override {
    if (bytes == 0) return;
    const Location location = memory_.locate(device);
    check(clEnqueueReadBuffer(queue_.get(), location.buffer, CL_TRUE, location.offset, bytes, host,
                              0, nullptr, nullptr),
          "running kernels, or copying from the device");
  }

  void download_strided(void* host, const std::byte* device, Strided pieces) override {
    using Triple = std::array<std::size_t, 3>;
    const Location location = memory_.locate(device);
    const auto pitch = static_cast<std::size_t>(pieces.pitch);
    const Triple from{static_cast<std::size_t>(location.offset), 0, 0};
    const Triple to{};
    const Triple region{static_cast<std::size_t>(pieces.width),
                        static_cast<std::size_t>(pieces.count), 1};
    check(clEnqueueReadBufferRect(queue_.get(), location.buffer, CL_TRUE, from.data(), to.data(),
                                  region.data(), pitch, 0, 0, 0, host, 0, nullptr, nullptr),
          "running kernels, or copying from the device");
  }

  void synchronize() override { queue_.finish(); }

  // The programs of one runtime are all lowered before any is bound, and so share a workspace.
  [[nodiscard]] std::vector<Launch> lower(const Graph& graph) override {
    std::shared_ptr<Workspace> workspace = workspace_.lock();
    if (!workspace || workspace->taken())
      workspace_ = workspace = std::make_shared<Workspace>(memory_);
    return lower_with(graph, workspace);
  }

  [[nodiscard]] std::vector<Launch> lower_for_sizing(const Graph& graph) override {
    const auto workspace = std::make_shared<Workspace>(memory_);
    std::vector<Launch> launches = lower_with(graph, workspace);
    for (Launch& launch : launches) launch.scratch_bytes += workspace->bytes();
    return launches;
  }

  [[nodiscard]] Kernel seal(std::vector<Kernel> kernels, bool /*with_collectives*/) override {
    kernels.emplace_back([this] { queue_.flush(); });
    return in_sequence(std::move(kernels));
  }

 private:
  std::vector<Launch> lower_with(const Graph& graph, const std::shared_ptr<Workspace>& workspace) {
    const Lowering lowering{graph,    queue_, memory_, programs_, onednn_ ? &*onednn_ : nullptr,
                            workspace};
    return lower_each(graph, [&](const Op& operation) {
      return is_collective(operation) ? exchange_.lower(world(), graph, operation)
                                      : visit_local(lowering, operation);
    });
  }

  DeviceRequest request_;
  bool only_intel_gpu_;
  Queue queue_;
  Memory memory_{queue_};
  Programs programs_{queue_};
  Uploader uploader_{queue_};
  Exchange exchange_{queue_, memory_};
  std::optional<OnednnGpu> onednn_;
  std::weak_ptr<Workspace> workspace_;
};

std::unique_ptr<Backend> open_backend(const DeviceRequest& request, bool only_intel_gpu) {
  return std::make_unique<OpenclBackend>(request, only_intel_gpu);
}

}  // namespace
}  // namespace residua::opencl

extern "C" __attribute__((visibility("default"))) const residua::OpenclModule*
residua_opencl_module() {
  static const residua::OpenclModule table{RESIDUA_VERSION, residua::opencl::open_backend,
                                           residua::opencl::count_gpus};
  return &table;
}
