#pragma once

#include "backend/cpu/own_convolution.h"

namespace residua::cpu {

enum class Method { onednn, strips, direct, winograd, depthwise };

/// How a contest is settled, that is, a large convolution for which both we and oneDNN have a
/// kernel.
enum class Contest { timed, ours_wins, onednn_wins };

/// Chooses each convolution's kernel. A rule names the one of ours that suits the problem. Without
/// one, oneDNN gets the problem. With one, a small problem is ours, and a large one is a contest.
struct ConvChooser {
  Backend& backend;
  FilterCache& filters;
  Contest contest;

  [[nodiscard]] ConvProblem problem_of(const Graph& graph, const op::Convolution& op) const;
  [[nodiscard]] Method method_for(const ConvProblem& problem) const;
  /// Returns the chosen kernel with nothing fused, or nothing if there is no kernel.
  [[nodiscard]] std::optional<PreparedConvolution> prepare(const ConvProblem& problem) const;
};

/// `method` must be one of ours. With `both_gradients`, one pass computes dw and dx.
[[nodiscard]] OwnConvolution own_convolution(const ConvProblem& problem, Method method,
                                             bool both_gradients = false);

}  // namespace residua::cpu
