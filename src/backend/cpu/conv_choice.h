#pragma once

#include "backend/cpu/own_convolution.h"

namespace residua::cpu {

enum class Method { onednn, strips, direct, winograd };

/// Chooses each convolution's kernel. A rule names the one of ours that suits it, if any, and that
/// is taken unless oneDNN's is timed to be clearly faster.
struct ConvChooser {
  Backend& backend;
  FilterCache& filters;
  /// Without it, the rule decides alone.
  bool times = false;

  [[nodiscard]] ConvProblem problem_of(const Graph& graph, const op::Convolution& op) const;
  [[nodiscard]] Method method_for(const ConvProblem& problem) const;
  /// With nothing fused. Empty if there is no kernel.
  [[nodiscard]] std::optional<PreparedConvolution> prepare(const ConvProblem& problem) const;
};

[[nodiscard]] OwnConvolution own_convolution(const ConvProblem& problem, Method method,
                                             bool both_gradients = false);

}  // namespace residua::cpu
