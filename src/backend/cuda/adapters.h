#pragma once

#include <cstdint>

#include "backend/cuda/kernel_lowering.h"

// Small kernels between our tensors and the forms that cuDNN wants.
namespace residua::cuda {

/// From fp32 to `type`, and back.
Kernel narrow_kernel(Stream stream, DType type, Index count, std::byte* from, std::byte* to);
Kernel widen_kernel(Stream stream, DType type, Index count, std::byte* from, std::byte* to);

/// A norm table's scale and shift in fp16.
Kernel prologue_kernel(Stream stream, Index channels, std::byte* norm, std::byte* scale,
                       std::byte* shift);
/// The gamma and beta that a norm table was made from.
Kernel affine_kernel(Stream stream, Index channels, std::byte* norm, std::byte* gamma,
                     std::byte* beta);
/// Two fp32 rows as our f64 sums, the second over the optional `divisor`.
Kernel join_sums_kernel(Stream stream, Index channels, std::byte* first, std::byte* second,
                        std::byte* divisor, std::byte* sums);

/// Packs pieces of memory, one behind the other.
Kernel gather_kernel(Stream stream, Strided pieces, const std::byte* from, std::byte* to);

/// Fills an fp32 or 16-bit tensor with uniform noise.
Kernel noise_kernel(Stream stream, const Tensor& tensor, std::uint32_t seed, float low, float high,
                    std::byte* values);

}  // namespace residua::cuda
