// nvJPEG's batched decoding. Each image goes to the GPU's hardware decoder if there is one that
// supports it, and otherwise to the hybrid decoder, which uses the host and CUDA kernels. An image
// that both refuse stays marked as not decoded, and is left to the CPU.
#include "backend/cuda/nvidia/libraries.h"
#include "backend/cuda/nvidia/status.h"
#include "backend/cuda/nvidia/streams.h"
#include "base/parallel.h"

#if __has_include(<nvjpeg.h>)
#include <nvjpeg.h>

// Older versions of the header lack this flag, but the library that is opened may be newer.
#ifndef NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION
#define NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION (1 << 5)
#endif

namespace residua::cuda {
namespace {

constexpr nvjpegStatus_t success = NVJPEG_STATUS_SUCCESS;

template <class Handle>
using NvjpegOwner = std::unique_ptr<std::remove_pointer_t<Handle>, nvjpegStatus_t (*)(Handle)>;

struct NvjpegApi {
  void* library = open_library(
      {"nvJPEG", fmt::format("libnvjpeg.so.{}", cuda_major), toolkit_wheel("nvjpeg"), "libnvjpeg"},
      "--decode gpu");
  RESIDUA_IMPORT(nvjpegCreateEx);
  RESIDUA_IMPORT(nvjpegDestroy);
  RESIDUA_IMPORT(nvjpegJpegStateCreate);
  RESIDUA_IMPORT(nvjpegJpegStateDestroy);
  RESIDUA_IMPORT(nvjpegJpegStreamCreate);
  RESIDUA_IMPORT(nvjpegJpegStreamDestroy);
  RESIDUA_IMPORT(nvjpegJpegStreamParseHeader);
  RESIDUA_IMPORT(nvjpegDecodeBatchedSupported);
  RESIDUA_IMPORT(nvjpegDecodeBatchedInitialize);
  RESIDUA_IMPORT(nvjpegDecodeBatched);
};

/// Decodes batches with one of nvJPEG's back ends.
class BatchDecoder {
 public:
  /// If the GPU lacks that back end, the object is not available().
  BatchDecoder(const NvjpegApi& api, nvjpegBackend_t backend)
      : api_(api), hardware_(backend == NVJPEG_BACKEND_HARDWARE) {
    // Without this flag, nvJPEG upsamples chroma by repeating pixels, unlike libjpeg.
    constexpr unsigned flags = NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION;
    nvjpegHandle_t library = nullptr;
    if (api.nvjpegCreateEx(backend, nullptr, nullptr, flags, &library) != success) return;
    library_.reset(library);
    nvjpegJpegState_t state = nullptr;
    if (api.nvjpegJpegStateCreate(library, &state) != success) return;
    state_.reset(state);
    nvjpegJpegStream_t header = nullptr;
    if (api.nvjpegJpegStreamCreate(library, &header) == success) header_.reset(header);
  }

  [[nodiscard]] bool available() const { return header_ != nullptr; }

  /// Decodes the targets that are not decoded yet and that this back end supports.
  void decode(std::span<JpegTarget> targets, cudaStream_t stream) {
    std::vector<JpegTarget*> taken;
    for (JpegTarget& target : targets) {
      if (available() && !target.decoded && supports(target)) taken.push_back(&target);
    }
    if (!taken.empty()) decode_or_halve(taken, stream);
  }

 private:
  /// One bad file fails its whole batch, and nvJPEG does not say which, so the batch is bisected.
  void decode_or_halve(std::span<JpegTarget*> targets, cudaStream_t stream) {
    const nvjpegStatus_t status = decode_batch(targets, stream);
    for (JpegTarget* target : targets) target->decoded = status == success;
    if (status == success || status == NVJPEG_STATUS_ALLOCATOR_FAILURE || targets.size() == 1)
      return;
    for (const auto half :
         {targets.first(targets.size() / 2), targets.subspan(targets.size() / 2)}) {
      // The state's buffers belong to the last batch until the stream is done with it.
      check(cudaStreamSynchronize(stream), "decoding JPEGs");
      decode_or_halve(half, stream);
    }
  }

  nvjpegStatus_t decode_batch(std::span<JpegTarget*> targets, cudaStream_t stream) {
    std::vector<const unsigned char*> bytes;
    std::vector<std::size_t> lengths;
    std::vector<nvjpegImage_t> outputs;
    for (const JpegTarget* target : targets) {
      bytes.push_back(target->bytes.data());
      lengths.push_back(target->bytes.size());
      outputs.push_back({{reinterpret_cast<unsigned char*>(target->rgb)},
                         {static_cast<std::size_t>(3 * target->width)}});
    }
    const nvjpegStatus_t status = api_.nvjpegDecodeBatchedInitialize(
        library_.get(), state_.get(), static_cast<int>(targets.size()), thread_count(),
        NVJPEG_OUTPUT_RGBI);
    return status != success ? status
                             : api_.nvjpegDecodeBatched(library_.get(), state_.get(), bytes.data(),
                                                        lengths.data(), outputs.data(), stream);
  }

  [[nodiscard]] bool supports(const JpegTarget& target) const {
    int refusal = 0;  // nvJPEG calls this is_supported, but sets it to 0 for a supported image.
    return api_.nvjpegJpegStreamParseHeader(library_.get(), target.bytes.data(),
                                            target.bytes.size(), header_.get()) == success &&
           (!hardware_ || (api_.nvjpegDecodeBatchedSupported(library_.get(), header_.get(),
                                                             &refusal) == success &&
                           refusal == 0));
  }

  const NvjpegApi& api_;
  bool hardware_;
  NvjpegOwner<nvjpegHandle_t> library_{nullptr, api_.nvjpegDestroy};
  NvjpegOwner<nvjpegJpegState_t> state_{nullptr, api_.nvjpegJpegStateDestroy};
  NvjpegOwner<nvjpegJpegStream_t> header_{nullptr, api_.nvjpegJpegStreamDestroy};
};

class Nvjpeg final : public JpegLibrary {
 public:
  explicit Nvjpeg(cudaStream_t main) : main_(main) {
    if (!hybrid_.available())
      fail(for_option("decode", "gpu"), "nvJPEG does not start.", Remedy("Use --decode cpu."));
  }
  Nvjpeg(const Nvjpeg&) = delete;
  Nvjpeg& operator=(const Nvjpeg&) = delete;
  ~Nvjpeg() override { cudaStreamSynchronize(own_.get()); }

  [[nodiscard]] Stream stream() const override { return own_.get(); }

  void decode(std::span<JpegTarget> targets) override {
    hardware_.decode(targets, own_.get());
    hybrid_.decode(targets, own_.get());
  }

  void wait_for_stream() override { check(cudaStreamSynchronize(own_.get()), "decoding JPEGs"); }

  void hand_over(std::byte* to, const std::byte* from, Index bytes) override {
    constexpr const char* doing = "moving decoded images";
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, main_), doing);
    check(cudaEventRecord(handed_over_.get(), main_), doing);
    check(cudaStreamWaitEvent(own_.get(), handed_over_.get(), 0), doing);
  }

 private:
  cudaStream_t main_;
  StreamOwner own_ = make_stream();
  EventOwner handed_over_ = make_event(cudaEventDisableTiming);
  NvjpegApi api_;
  BatchDecoder hardware_{api_, NVJPEG_BACKEND_HARDWARE};
  BatchDecoder hybrid_{api_, NVJPEG_BACKEND_GPU_HYBRID};
};

}  // namespace

std::unique_ptr<JpegLibrary> open_nvjpeg(cudaStream_t main) {
  return std::make_unique<Nvjpeg>(main);
}

}  // namespace residua::cuda
#else
std::unique_ptr<residua::cuda::JpegLibrary> residua::cuda::open_nvjpeg(cudaStream_t /*main*/) {
  fail(for_option("decode", "gpu"), "this CUDA module was built without nvJPEG's header.",
       Remedy("Use --decode cpu, or build it again with ./run --with-cuda build."));
}
#endif
