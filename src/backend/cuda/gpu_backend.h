#pragma once

#include "backend/cuda/conv_library.h"
#include "backend/cuda/kernel_lowering.h"
#include "backend/cuda/nccl.h"

namespace residua::cuda {

/// All of the CUDA back end that makes decisions. What talks to the driver and to cuDNN derives
/// from it, under nvidia/, and so does the tests' emulated GPU.
class GpuBackend : public Backend {
 public:
  explicit GpuBackend(bool deterministic) : deterministic_(deterministic) {}

  [[nodiscard]] bool shares_host_memory() const override { return false; }
  /// Times plans and fusions that it has not met before, in memory that it gives back.
  [[nodiscard]] std::vector<Launch> lower(const Graph& graph) override;
  [[nodiscard]] std::vector<Launch> lower_for_sizing(const Graph& graph) override;

  [[nodiscard]] double seconds_waited_for_ranks() const override {
    return nccl_ ? nccl_->side().waited_seconds() : 0;
  }

  [[nodiscard]] virtual Stream stream() const = 0;
  /// Called once, on every rank, when the first collective is lowered.
  [[nodiscard]] virtual std::unique_ptr<Nccl> open_nccl() = 0;
  [[nodiscard]] virtual const ConvLibrary& conv_library() const = 0;
  /// Runs the kernel a few times, and gives the shortest.
  [[nodiscard]] virtual double seconds_of(const Kernel& kernel) = 0;

  [[nodiscard]] bool deterministic() const { return deterministic_; }
  /// The plan to use, chosen once. Empty if the library has none that works.
  [[nodiscard]] const std::optional<ConvPlan>& plan_for(const ConvSpec& spec);

 protected:
  /// Null until it is needed.
  [[nodiscard]] const Nccl* nccl() const { return nccl_.get(); }

 private:
  [[nodiscard]] Launch lower_collective(const Graph& graph, const Op& operation);

  bool deterministic_;
  std::unique_ptr<Nccl> nccl_;
  std::map<std::string, std::optional<ConvPlan>> plans_;
};

}  // namespace residua::cuda
