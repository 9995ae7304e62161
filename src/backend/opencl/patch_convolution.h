#pragma once

#include "backend/opencl/lowering.h"

namespace residua::opencl {

/// A convolution as CLBlast's fp32 products with the input's patches, a few images at a time.
[[nodiscard]] Launch lower_as_patches(const Lowering& lowering, const op::Convolution& op,
                                      const ConvProblem& problem);

}  // namespace residua::opencl
