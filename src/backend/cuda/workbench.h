#pragma once

#include "backend/cuda/gpu_backend.h"

namespace residua::cuda {

/// Device memory for trying kernels out, away from the arena. It is given back on destruction.
class Workbench {
 public:
  explicit Workbench(GpuBackend& gpu) : gpu_(&gpu) {}

  [[nodiscard]] std::byte* blank(Index bytes);
  /// Positive for per-channel tables, and otherwise around zero and small enough for fp16's sums.
  [[nodiscard]] std::byte* noise(const Tensor& tensor);

  /// Both ends of a tensor, enough to tell whether two kernels computed the same.
  [[nodiscard]] std::vector<double> excerpt(const Tensor& tensor, const std::byte* address);
  /// Fills it with NaN, so that a kernel cannot pass on what the one before it wrote.
  void spoil(const Tensor& tensor, std::byte* address);

 private:
  GpuBackend* gpu_;
  std::vector<DeviceMemory> memory_;
};

/// Whether two excerpts differ by less than 1% of their norm. False for NaN. Each end counts on its
/// own, since the ends of a table of sums are its two rows, and the squares would drown the other.
[[nodiscard]] bool agree(const std::vector<double>& a, const std::vector<double>& b);

}  // namespace residua::cuda
