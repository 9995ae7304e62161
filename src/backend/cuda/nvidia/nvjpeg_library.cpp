#include "backend/cuda/nvidia/nvjpeg_library.h"

#include <dlfcn.h>

#include "backend/cuda/nvidia/nvjpeg_api.h"
#include "backend/cuda/nvidia/status.h"
#include "backend/cuda/nvidia/uploader.h"
#include "base/modules.h"
#include "base/parallel.h"

namespace residua::cuda {
namespace {

using nvjpeg::success;
using Owner = std::unique_ptr<void, nvjpeg::Status (*)(nvjpeg::Handle)>;

nvjpeg::Api load_api() {
  const std::string file = fmt::format("libnvjpeg.so.{}", CUDART_VERSION / 1000);
  // From here, so that this module's own search path applies.
  void* library = dlopen(file.c_str(), RTLD_NOW);
  if (library == nullptr) {
    fail("--decode gpu: {}. Put nvJPEG's folder on LD_LIBRARY_PATH, or use --decode cpu.",
         dlerror());
  }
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

/// One of nvJPEG's ways of decoding a batch.
class BatchDecoder {
 public:
  BatchDecoder(const nvjpeg::Api& api, int backend)
      : api_(api), hardware_(backend == nvjpeg::hardware_backend) {
    nvjpeg::Handle made = nullptr;
    if (api.create(backend, nullptr, nullptr, 0, &made) != success) return;
    library_.reset(made);
    if (api.create_state(library_.get(), &made) != success) return;
    state_.reset(made);
    if (api.create_header(library_.get(), &made) == success) header_.reset(made);
  }

  [[nodiscard]] bool available() const { return header_ != nullptr; }

  /// Takes those that are not decoded yet and that it supports. If the batch fails, it takes none.
  void decode(std::span<JpegTarget> targets, cudaStream_t stream) {
    std::vector<JpegTarget*> taken;
    std::vector<const unsigned char*> bytes;
    std::vector<std::size_t> lengths;
    std::vector<nvjpeg::Planes> outputs;
    for (JpegTarget& target : targets) {
      if (!available() || target.decoded || !supports(target)) continue;
      taken.push_back(&target);
      bytes.push_back(target.bytes.data());
      lengths.push_back(target.bytes.size());
      outputs.push_back({{reinterpret_cast<unsigned char*>(target.rgb)},
                         {static_cast<std::size_t>(3 * target.width)}});
    }
    if (taken.empty()) return;
    const bool decoded =
        api_.begin_batch(library_.get(), state_.get(), static_cast<int>(taken.size()),
                         thread_count(), nvjpeg::interleaved_rgb) == success &&
        api_.decode_batch(library_.get(), state_.get(), bytes.data(), lengths.data(),
                          outputs.data(), stream) == success;
    for (JpegTarget* target : taken) target->decoded = decoded;
  }

 private:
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
    if (!hybrid_.available()) fail("--decode gpu: nvJPEG does not start. Use --decode cpu.");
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
