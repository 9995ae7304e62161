// Chooses each convolution's kernel by rules, so that the same problem on the same kind of machine
// always gets the same kernel, however busy the machine is.
#pragma once

#include "backend/cpu/own_convolution.h"

namespace residua::cpu {

enum class Method { onednn, strips, direct, winograd, grouped };

/// Marks a kernel that calls oneDNN, which must not run within hold_threads().
struct CallsOnednn {
  Kernel kernel;

  void operator()() const { kernel(); }
};

struct ConvChooser {
  FilterCache& filters;

  [[nodiscard]] ConvProblem problem_of(const Graph& graph, const op::Convolution& op) const;
};

[[nodiscard]] Method method_for(const ConvProblem& problem);

/// `method` must be one of ours. With `both_gradients`, one pass computes dw and dx.
[[nodiscard]] OwnConvolution own_convolution(const ConvProblem& problem, Method method,
                                             bool both_gradients);
/// Returns nothing if oneDNN has no fast kernel. The result's kernels must be marked CallsOnednn.
[[nodiscard]] std::optional<PreparedConvolution> library_convolution(const ConvProblem& problem);

}  // namespace residua::cpu
