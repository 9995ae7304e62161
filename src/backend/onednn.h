// oneDNN's convolutions and matrix products, on the CPU or on an Intel GPU.
#pragma once

#include <oneapi/dnnl/dnnl_types.h>

#include <type_traits>

#include "backend/convolution.h"

namespace residua {

using OnednnLayout = const std::remove_pointer_t<dnnl_memory_desc_t>*;

/// Where oneDNN runs, by default on the CPU. The handles must outlive all that is prepared with
/// them.
struct OnednnDevice {
  dnnl_engine_t engine = nullptr;
  dnnl_stream_t stream = nullptr;
  /// Makes a memory object, which the caller then owns.
  std::function<dnnl_memory_t(OnednnLayout, std::byte* address, Index bytes)> memory_at;
  bool deterministic = false;
};

/// A kernel that oneDNN has chosen, before it has memory.
template <class Buffers>
struct OnednnWork {
  std::string implementation;
  /// This is for the repacked filter, unless a FilterCache holds that.
  Index scratch_bytes = 0;
  /// This is for oneDNN's own scratchpad.
  Index workspace_bytes = 0;
  std::function<Kernel(const Buffers&, std::byte* workspace)> bind;
};

/// A matrix product's M, N and K.
struct ProductSize {
  Index rows, columns, depth;
};

/// Describes y = a b in fp32, with no gaps between rows.
struct DenseProduct {
  ProductSize size;
  bool transpose_a, transpose_b;
};

struct ProductBuffers {
  std::byte* a;
  std::byte* b;
  std::byte* y;
};

// Each returns nothing if oneDNN has no kernel for the problem.
[[nodiscard]] std::optional<OnednnWork<ConvBuffers>> prepare_onednn(const OnednnDevice& device,
                                                                    const ConvProblem& problem);
[[nodiscard]] std::optional<OnednnWork<ProductBuffers>> prepare_onednn(const OnednnDevice& device,
                                                                       const DenseProduct& product);

/// Prepares a convolution on the CPU. For a 16-bit type or an epilogue, it also returns nothing if
/// oneDNN has only its slow reference code, since the caller then has a faster way.
[[nodiscard]] std::optional<PreparedConvolution> prepare_onednn_convolution(
    const ConvProblem& problem);

/// A matrix whose rows lie `stride` floats apart.
struct Matrix {
  const float* values;
  Index stride;
  bool transposed;
};

/// Computes y = a b, or y += a b, on the CPU. Inside a parallel part it uses only that thread.
void multiply(ProductSize size, Matrix a, Matrix b, bool add, float* y, Index y_stride);

/// The instructions that oneDNN uses on the CPU, which ONEDNN_MAX_CPU_ISA can limit.
struct InstructionSets {
  bool avx512, amx_bf16, amx_fp16;
};
[[nodiscard]] InstructionSets onednn_instruction_sets();

/// Before version 3.4, oneDNN's GPU kernels cannot be told to add in a fixed order.
[[nodiscard]] bool onednn_can_be_deterministic();
[[nodiscard]] std::string onednn_version();

}  // namespace residua
