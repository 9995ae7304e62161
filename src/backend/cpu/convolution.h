#pragma once

#include <optional>
#include <string>

#include "backend/backend.h"

namespace residua::cpu {

struct ConvProblem {
  op::ConvDirection direction;
  Window window;
  Index groups;
  Shape x, w, y;
  /// Of `x` and `y`; `w` is always fp32.
  DType type;
};

struct ConvBuffers {
  std::byte* x;
  std::byte* w;
  std::byte* y;
  std::byte* scratch;
};

/// One way to compute a ConvProblem, whoever wrote the kernel.
struct PreparedConvolution {
  std::string implementation;
  Index scratch_bytes = 0;
  std::function<Kernel(const ConvBuffers&)> bind;
};

/// Ours. Empty unless it is an ungrouped fp32 weight gradient of many filters, with channels in
/// multiples of 16, on a processor with AVX2 or AVX-512.
[[nodiscard]] std::optional<PreparedConvolution> prepare_weight_gradient(
    const ConvProblem& problem);

/// Empty if oneDNN cannot do it, or in a 16-bit type only by its unoptimised reference code.
[[nodiscard]] std::optional<PreparedConvolution> prepare_onednn_convolution(
    const ConvProblem& problem);

[[nodiscard]] std::string onednn_version();

}  // namespace residua::cpu
