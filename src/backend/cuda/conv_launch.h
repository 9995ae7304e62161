#pragma once

#include "backend/cuda/conv_library.h"
#include "backend/cuda/kernel_lowering.h"

namespace residua::cuda {

/// The graph's tensors that a pattern works on.
struct ConvOperands {
  TensorId x, w, y;
  /// The table of the batch norm before the convolution, and that batch norm's input.
  TensorId norm = {}, norm_input = {};
  /// Of y, or of the gated gradient.
  TensorId sums = {};
};

/// A plan with the adapters around it. The caller fills in the launch's operations and operands.
[[nodiscard]] Launch conv_launch(Stream stream, const ConvSpec& spec, const ConvPlan& plan,
                                 const ConvOperands& operands);

}  // namespace residua::cuda
