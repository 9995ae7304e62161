#pragma once

#include "backend/cuda/conv_library.h"
#include "backend/cuda/kernel_lowering.h"

namespace residua::cuda {

/// Names the graph's tensors on which a pattern works.
struct ConvOperands {
  TensorId x, w, y;
  /// These are the op::NormRow table of the batch norm before the convolution, and that batch
  /// norm's input.
  TensorId norm = {}, norm_input = {};
  /// Receives the per-channel sums of y, or of the gated gradient.
  TensorId sums = {};
};

/// Returns a launch that runs `plan` between the kernels of adapters.h that it needs. The caller
/// fills in the launch's operations and operands.
[[nodiscard]] Launch conv_launch(Stream stream, const ConvSpec& spec, const ConvPlan& plan,
                                 const ConvOperands& operands);

}  // namespace residua::cuda
