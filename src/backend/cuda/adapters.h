// Small kernels that convert between our tensors and the forms that cuDNN wants, and two that serve
// downloads and autotuning. They are defined in kernels/adapters.cu.
#pragma once

#include <cstdint>

#include "backend/cuda/kernel_lowering.h"

namespace residua::cuda {

/// Converts `count` values between fp32 and a 16-bit type, in either direction.
Kernel convert_kernel(Stream stream, Index count, DType from_type, std::byte* from, DType to_type,
                      std::byte* to);

/// Copies the scale and shift of an op::NormRow table into two fp16 vectors.
Kernel prologue_kernel(Stream stream, Index channels, std::byte* norm, std::byte* scale,
                       std::byte* shift);
/// Recovers the gamma and beta from which an op::NormRow table was made.
Kernel affine_kernel(Stream stream, Index channels, std::byte* norm, std::byte* gamma,
                     std::byte* beta);
/// Writes two fp32 vectors as the two rows of our f64 `sums`. The second is divided by `divisor`,
/// unless that is null.
Kernel join_sums_kernel(Stream stream, Index channels, std::byte* first, std::byte* second,
                        std::byte* divisor, std::byte* sums);

/// Copies strided pieces of memory into one contiguous range.
Kernel gather_kernel(Stream stream, Strided pieces, const std::byte* from, std::byte* to);

/// Fills an fp32 or 16-bit tensor with uniform noise.
Kernel noise_kernel(Stream stream, const Tensor& tensor, std::uint32_t seed, float low, float high,
                    std::byte* values);

}  // namespace residua::cuda
