#pragma once

#include <oneapi/dnnl/dnnl_types.h>

#include <type_traits>

#include "backend/convolution.h"

// oneDNN's convolutions and matrix products, on the CPU or on an Intel GPU.
namespace residua {

using OnednnLayout = const std::remove_pointer_t<dnnl_memory_desc_t>*;

/// The default is the CPU. The handles must outlive all that is prepared with them.
struct OnednnDevice {
  dnnl_engine_t engine = nullptr;
  dnnl_stream_t stream = nullptr;
  /// Makes a memory object, which the caller then owns.
  std::function<dnnl_memory_t(OnednnLayout, std::byte* address, Index bytes)> memory_at;
  bool deterministic = false;
};

template <class Buffers>
struct OnednnWork {
  std::string implementation;
  Index scratch_bytes = 0;
  /// oneDNN's own scratchpad.
  Index workspace_bytes = 0;
  std::function<Kernel(const Buffers&, std::byte* workspace)> bind;
};

struct ProductSize {
  Index rows, columns, terms;
};

/// y = a b in fp32, with no gaps between rows.
struct DenseProduct {
  ProductSize size;
  bool transpose_a, transpose_b;
};

struct ProductBuffers {
  std::byte* a;
  std::byte* b;
  std::byte* y;
};

// Each is empty if oneDNN has no kernel for it.
[[nodiscard]] std::optional<OnednnWork<ConvBuffers>> prepare_onednn(const OnednnDevice& device,
                                                                    const ConvProblem& problem);
[[nodiscard]] std::optional<OnednnWork<ProductBuffers>> prepare_onednn(const OnednnDevice& device,
                                                                       const DenseProduct& product);

/// On the CPU. Also empty if oneDNN could do it, in a 16-bit type or with an epilogue, only by its
/// unoptimised reference code.
[[nodiscard]] std::optional<PreparedConvolution> prepare_onednn_convolution(
    const ConvProblem& problem);

/// Rows that lie `stride` apart.
struct Matrix {
  const float* values;
  Index stride;
  bool transposed;
};

/// y = a b, or y += a b, on the CPU. Inside a parallel part it uses that thread alone.
void multiply(ProductSize size, Matrix a, Matrix b, bool add, float* y, Index y_stride);

/// Before version 3.4, its GPU kernels cannot be told to add in a fixed order.
[[nodiscard]] bool onednn_can_be_deterministic();
[[nodiscard]] std::string onednn_version();

}  // namespace residua
