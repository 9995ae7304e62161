// Matrix products in fp32 through CLBlast, which serves wherever oneDNN's GPU engine does not.
#pragma once

#include "backend/onednn.h"
#include "backend/opencl/memory.h"

namespace residua::opencl {

/// The layout of a row-major matrix of floats. The strides count elements.
struct Strides {
  Index between_rows;
  /// This is the distance between the matrices of a batch.
  Index between_matrices = 0;
  bool transposed = false;
};

/// Describes `batch` products y = a b.
struct Product {
  ProductSize size;
  Strides a, b, y;
  Index batch = 1;
};

/// Sets CLBlast's parameters on a CPU device, where its defaults are several times too slow. Those
/// for GPUs are good, and are left alone.
void tune_clblast(const Queue& queue);

/// Tells whether a batch of products of this size runs as one kernel, rather than one by one.
[[nodiscard]] bool clblast_batches(const Queue& queue, ProductSize size);

[[nodiscard]] Index clblast_workspace_bytes(const Queue& queue, const Product& product);
[[nodiscard]] Kernel bind_clblast(const Queue& queue, const Memory& memory, const Product& product,
                                  const ProductBuffers& at, std::byte* workspace);

[[nodiscard]] std::string clblast_version();

}  // namespace residua::opencl
