// nvJPEG's batched decoding. Each image goes to the GPU's hardware decoder if there is one that
// supports it, and otherwise to the hybrid decoder, which uses the host and CUDA kernels. An image
// that both refuse stays marked as not decoded, and is left to the CPU.
#include "backend/cuda/nvidia/nvjpeg_library.h"

#include "backend/cuda/nvidia/libraries.h"
#include "backend/cuda/nvidia/nvjpeg_api.h"
#include "backend/cuda/nvidia/status.h"
#include "backend/cuda/nvidia/streams.h"
#include "base/modules.h"
#include "base/parallel.h"

#if __has_include(<nvjpeg.h>)
#include <nvjpeg.h>

namespace declared = residua::cuda::nvjpeg;
static_assert(sizeof(nvjpegImage_t) == sizeof(declared::Planes));
static_assert(NVJPEG_STATUS_ALLOCATOR_FAILURE == declared::allocator_failure);
static_assert(NVJPEG_BACKEND_GPU_HYBRID == declared::gpu_hybrid_backend);
static_assert(NVJPEG_BACKEND_HARDWARE == declared::hardware_backend);
static_assert(NVJPEG_OUTPUT_RGBI == declared::interleaved_rgb);
#ifdef NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION
static_assert((NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION) == declared::interpolate_chroma);
#endif
#endif

namespace residua::cuda {
namespace {

using nvjpeg::success;
using Owner = std::unique_ptr<void, nvjpeg::Status (*)(nvjpeg::Handle)>;

nvjpeg::Api load_api() {
  void* library = open_nvjpeg_library();
  nvjpeg::Api api{};
  find_symbol(library, "nvjpegCreateEx", api.create);
  find_symbol(library, "nvjpegDestroy", api.destroy);
  find_symbol(library, "nvjpegJpegStateCreate", api.create_state);
  find_symbol(library, "nvjpegJpegStateDestroy", api.destroy_state);
  find_symbol(library, "nvjpegJpegStreamCreate", api.create_header);
  find_symbol(library, "nvjpegJpegStreamDestroy", api.destroy_header);
  find_symbol(library, "nvjpegJpegStreamParseHeader", api.parse_header);
  find_symbol(library, "nvjpegDecodeBatchedSupported", api.batch_supports);
  find_symbol(library, "nvjpegDecodeBatchedInitialize", api.begin_batch);
  find_symbol(library, "nvjpegDecodeBatched", api.decode_batch);
  return api;
}

/// Decodes batches with one of nvJPEG's back ends.
class BatchDecoder {
 public:
  BatchDecoder(const nvjpeg::Api& api, int backend)
      : api_(api), hardware_(backend == nvjpeg::hardware_backend) {
    nvjpeg::Handle made = nullptr;
    if (api.create(backend, nullptr, nullptr, nvjpeg::interpolate_chroma, &made) != success) return;
    library_.reset(made);
    if (api.create_state(library_.get(), &made) != success) return;
    state_.reset(made);
    if (api.create_header(library_.get(), &made) == success) header_.reset(made);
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
    const nvjpeg::Status status = decode_batch(targets, stream);
    for (JpegTarget* target : targets) target->decoded = status == success;
    if (status == success || status == nvjpeg::allocator_failure || targets.size() == 1) return;
    for (const auto half :
         {targets.first(targets.size() / 2), targets.subspan(targets.size() / 2)}) {
      // The state's buffers belong to the last batch until the stream is done with it.
      check(cudaStreamSynchronize(stream), "decoding JPEGs");
      decode_or_halve(half, stream);
    }
  }

  nvjpeg::Status decode_batch(std::span<JpegTarget*> targets, cudaStream_t stream) {
    std::vector<const unsigned char*> bytes;
    std::vector<std::size_t> lengths;
    std::vector<nvjpeg::Planes> outputs;
    for (const JpegTarget* target : targets) {
      bytes.push_back(target->bytes.data());
      lengths.push_back(target->bytes.size());
      outputs.push_back({{reinterpret_cast<unsigned char*>(target->rgb)},
                         {static_cast<std::size_t>(3 * target->width)}});
    }
    const nvjpeg::Status status =
        api_.begin_batch(library_.get(), state_.get(), static_cast<int>(targets.size()),
                         thread_count(), nvjpeg::interleaved_rgb);
    return status != success ? status
                             : api_.decode_batch(library_.get(), state_.get(), bytes.data(),
                                                 lengths.data(), outputs.data(), stream);
  }

  [[nodiscard]] bool supports(const JpegTarget& target) const {
    int refusal = 0;
    return api_.parse_header(library_.get(), target.bytes.data(), target.bytes.size(),
                             header_.get()) == success &&
           (!hardware_ ||
            (api_.batch_supports(library_.get(), header_.get(), &refusal) == success &&
             refusal == 0));
  }

  const nvjpeg::Api& api_;
  bool hardware_;
  Owner library_{nullptr, api_.destroy};
  Owner state_{nullptr, api_.destroy_state};
  Owner header_{nullptr, api_.destroy_header};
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
  nvjpeg::Api api_ = load_api();
  BatchDecoder hardware_{api_, nvjpeg::hardware_backend};
  BatchDecoder hybrid_{api_, nvjpeg::gpu_hybrid_backend};
};

}  // namespace

std::unique_ptr<JpegLibrary> open_nvjpeg(cudaStream_t main) {
  return std::make_unique<Nvjpeg>(main);
}

}  // namespace residua::cuda
