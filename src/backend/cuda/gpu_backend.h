#pragma once

#include "backend/cuda/conv_library.h"
#include "backend/cuda/kernel_lowering.h"
#include "backend/cuda/nccl.h"
#include "backend/cuda_module.h"

namespace residua::cuda {

/// All of the CUDA back end that makes decisions. What talks to the driver and to cuDNN derives
/// from it, under nvidia/, and so does the tests' emulated GPU.
class GpuBackend : public Backend {
 public:
  /// `capability` is the chip's, as 10 * major + minor.
  GpuBackend(int capability, Index total_bytes, DeviceRequest request)
      : capability_(capability), total_bytes_(total_bytes), request_(std::move(request)) {}

  [[nodiscard]] bool supports(Precision precision) const final;
  [[nodiscard]] Precision fastest_precision() const final;
  [[nodiscard]] bool shares_host_memory() const final { return false; }
  void download_strided(void* host, const std::byte* device, Strided pieces) override;

  /// Times plans and fusions that it has not met before, in memory that it gives back.
  [[nodiscard]] std::vector<Launch> lower(const Graph& graph) final;
  [[nodiscard]] std::vector<Launch> lower_for_sizing(const Graph& graph) final;
  /// A captured graph, or else the kernels one by one, with a warning.
  [[nodiscard]] Kernel seal(std::vector<Kernel> kernels, bool with_collectives) final;

  [[nodiscard]] double seconds_waited_for_ranks() const final {
    return nccl_ ? nccl_->side().waited_seconds() : 0;
  }

  [[nodiscard]] virtual Stream stream() const = 0;
  /// Called once, on every rank, when the first collective is lowered.
  [[nodiscard]] virtual std::unique_ptr<Nccl> open_nccl() = 0;
  [[nodiscard]] virtual const ConvLibrary& conv_library() const = 0;
  /// Records what the kernel starts as a CUDA graph, and runs none of it. Throws if it cannot.
  [[nodiscard]] virtual Kernel capture(const Kernel& kernel) = 0;
  /// Runs the kernel a few times, and gives the shortest.
  [[nodiscard]] virtual double seconds_of(const Kernel& kernel) = 0;
  /// False for a chip that is only described. It takes cuDNN's first plan and every fusion,
  /// untried.
  [[nodiscard]] virtual bool can_run() const { return true; }

  [[nodiscard]] int capability() const { return capability_; }
  [[nodiscard]] Index total_bytes() const { return total_bytes_; }
  [[nodiscard]] bool deterministic() const { return request_.deterministic; }
  /// The plan to use, chosen once. Empty if the library has none that works.
  [[nodiscard]] const std::optional<ConvPlan>& plan_for(const ConvSpec& spec);

  /// Runs the trial of a plan or a fusion, and returns false if that throws. Only a device that
  /// has stopped working makes it throw too.
  bool survives(const std::function<void()>& trial);
  /// Something failed that may work next time, so the choice at hand must not be cached.
  void note_passing_failure(const std::string& reason);

 protected:
  /// Null until it is needed.
  [[nodiscard]] Nccl* nccl() const { return nccl_.get(); }

 private:
  [[nodiscard]] Launch lower_collective(const Graph& graph, const Op& operation);
  void warn_of_weak_plans(const Graph& graph, const std::vector<Launch>& launches);

  int capability_;
  Index total_bytes_;
  DeviceRequest request_;
  std::unique_ptr<Nccl> nccl_;
  std::map<std::string, std::optional<ConvPlan>> plans_;
  /// Where download_strided() packs its pieces.
  DeviceMemory gathered_;
  std::string last_passing_failure_;
  bool warned_of_weak_plans_ = false;
  bool warned_of_capture_ = false;
  bool warned_of_failure_ = false;
};

/// `capability` is 10 * major + minor.
constexpr bool chip_supports(int capability, Precision precision) {
  if (precision == Precision::bf16 || precision == Precision::tf32) return capability >= 80;
  return precision != Precision::fp64;
}

/// What is kept free of a GPU's memory for CUDA graphs and for code. Every plan that is tried loads
/// its kernels for good, and a first run of ResNet-50 tries about a thousand.
constexpr Index memory_reserve(Index total_bytes) {
  return std::clamp(total_bytes / 16, Index{512} << 20, Index{2} << 30);
}

}  // namespace residua::cuda
