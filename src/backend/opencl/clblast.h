#pragma once

#include "backend/onednn.h"
#include "backend/opencl/memory.h"

// CLBlast's matrix products.
namespace residua::opencl {

/// How a matrix of floats lies in memory.
struct Strides {
  Index between_rows;
  /// Between the matrices of a batch.
  Index between_matrices = 0;
  bool transposed = false;
};

/// y = a b, for each of `batch`.
struct Product {
  ProductSize size;
  Strides a, b, y;
  Index batch = 1;
};

/// CLBlast knows good settings for GPUs, but those for processors are several times too slow.
void tune_clblast(const Queue& queue);

/// Whether a batch of such products runs at once, and not one after the other.
[[nodiscard]] bool clblast_batches(const Queue& queue, ProductSize size);

[[nodiscard]] Index clblast_workspace_bytes(const Queue& queue, const Product& product);
[[nodiscard]] Kernel bind_clblast(const Queue& queue, const Memory& memory, const Product& product,
                                  const ProductBuffers& at, std::byte* workspace);

[[nodiscard]] std::string clblast_version();

}  // namespace residua::opencl
