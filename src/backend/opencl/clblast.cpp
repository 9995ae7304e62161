#include "backend/opencl/clblast.h"

#include <clblast.h>

#include "backend/opencl/kernel_file.h"
#include "base/error.h"

namespace residua::opencl {
namespace {

constexpr auto by_rows = clblast::Layout::kRowMajor;

void check_clblast(clblast::StatusCode code) {
  if (code == clblast::StatusCode::kOpenCLBuildProgramFailure)
    fail("the OpenCL driver could not compile CLBlast's kernels. Update it, or use --device cpu.");
  check(static_cast<cl_int>(code), "multiplying matrices with CLBlast");
}

clblast::Transpose transpose_of(const Strides& strides) {
  return strides.transposed ? clblast::Transpose::kYes : clblast::Transpose::kNo;
}

/// CLBlast's offsets have 32 bits, so it gets a sub-buffer and not the arena.
struct Operand {
  Operand(const Memory& memory, const std::byte* address, const Strides& strides, Index down,
          Index across, Index batch) {
    if (strides.transposed) std::swap(down, across);
    const Index floats = counted((batch - 1) * strides.between_matrices +
                                 (down - 1) * strides.between_rows + across);
    const View view = memory.view(address, floats * size_of(DType::f32));
    buffer = view.buffer;
    offset = view.offset / size_of(DType::f32);
  }

  Owned<cl_mem> buffer;
  Index offset;
};

}  // namespace

Index clblast_workspace_bytes(const Queue& queue, const Product& product) {
  if (product.batch > 1) return 0;
  // An operand at an offset is always copied, which is the most that it can need.
  constexpr std::size_t offset = 1;
  cl_command_queue on = queue.get();
  std::size_t bytes = 0;
  check_clblast(clblast::GemmTempBufferSize<float>(
      by_rows, transpose_of(product.a), transpose_of(product.b), product.size.rows,
      product.size.columns, product.size.terms, offset, product.a.between_rows, offset,
      product.b.between_rows, offset, product.y.between_rows, &on, bytes));
  return static_cast<Index>(bytes);
}

Kernel bind_clblast(const Queue& queue, const Memory& memory, const Product& product,
                    const ProductBuffers& at, std::byte* workspace) {
  const ProductSize size = product.size;
  const Operand a(memory, at.a, product.a, size.rows, size.terms, product.batch);
  const Operand b(memory, at.b, product.b, size.terms, size.columns, product.batch);
  const Operand y(memory, at.y, product.y, size.rows, size.columns, product.batch);
  return [=, on = queue.get(), temporary = memory.locate(workspace).buffer]() mutable {
    if (product.batch == 1) {
      check_clblast(clblast::Gemm(by_rows, transpose_of(product.a), transpose_of(product.b),
                                  size.rows, size.columns, size.terms, 1.0F, a.buffer.get(),
                                  a.offset, product.a.between_rows, b.buffer.get(), b.offset,
                                  product.b.between_rows, 0.0F, y.buffer.get(), y.offset,
                                  product.y.between_rows, &on, nullptr, temporary));
      return;
    }
    check_clblast(clblast::GemmStridedBatched(
        by_rows, transpose_of(product.a), transpose_of(product.b), size.rows, size.columns,
        size.terms, 1.0F, a.buffer.get(), a.offset, product.a.between_rows,
        product.a.between_matrices, b.buffer.get(), b.offset, product.b.between_rows,
        product.b.between_matrices, 0.0F, y.buffer.get(), y.offset, product.y.between_rows,
        product.y.between_matrices, product.batch, &on));
  };
}

std::string clblast_version() {
  return fmt::format("{}.{}.{}", CLBLAST_VERSION_MAJOR, CLBLAST_VERSION_MINOR,
                     CLBLAST_VERSION_PATCH);
}

}  // namespace residua::opencl
