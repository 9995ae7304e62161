#include "backend/opencl/clblast.h"

#include <clblast.h>

#include "backend/opencl/programs.h"
#include "base/error.h"

namespace residua::opencl {
namespace {

constexpr auto by_rows = clblast::Layout::kRowMajor;
constexpr auto fp32 = clblast::Precision::kSingle;

void check_clblast(clblast::StatusCode code) {
  if (code == clblast::StatusCode::kOpenCLBuildProgramFailure)
    fail("the OpenCL driver could not compile CLBlast's kernels.",
         Remedy("Update it, or use --device cpu."));
  check(static_cast<cl_int>(code), "multiplying matrices with CLBlast");
}

clblast::Transpose transpose_of(const Strides& strides) {
  return strides.transposed ? clblast::Transpose::kYes : clblast::Transpose::kNo;
}

/// A matrix as a sub-buffer, which spares CLBlast a copy and keeps its offsets within 32 bits.
struct Operand {
  Operand(const Memory& memory, const std::byte* address, const Strides& strides, Index down,
          Index across, Index batch) {
    if (strides.transposed) std::swap(down, across);
    const Index bytes =
        size_of(DType::f32) * checked_int((batch - 1) * strides.between_matrices +
                                          (down - 1) * strides.between_rows + across);
    const View view = memory.view(address, bytes);
    buffer = view.buffer;
    offset = view.offset / size_of(DType::f32);
  }

  Owned<cl_mem> buffer;
  Index offset;
};

}  // namespace

void tune_clblast(const Queue& queue) {
  if (queue.hardware().kind != Hardware::Kind::processor) return;
  // Each work-group has a single work-item, which keeps a tile of 16 by 16 in vector registers.
  const std::unordered_map<std::string, std::size_t> tile{
      {"GEMMK", 1}, {"KREG", 4},  {"KWG", 1},   {"KWI", 1},  {"MDIMA", 1}, {"MDIMC", 1},
      {"MWG", 16},  {"NDIMB", 1}, {"NDIMC", 1}, {"NWG", 16}, {"SA", 0},    {"SB", 0},
      {"STRM", 0},  {"STRN", 0},  {"VWM", 16},  {"VWN", 4}};
  check_clblast(clblast::OverrideParameters(queue.device(), "Xgemm", fp32, tile));
  check_clblast(clblast::OverrideParameters(queue.device(), "GemmRoutine", fp32,
                                            {{"XGEMM_MIN_INDIRECT_SIZE", 1}}));
}

// CLBlast's other batched kernel, for larger sizes, gives wrong results: in version 1.5.2 it drops
// the offsets and strides of operands that it does not copy.
bool clblast_batches(const Queue& queue, ProductSize size) {
  std::unordered_map<std::string, std::size_t> settings;
  check_clblast(clblast::RetrieveParameters(queue.device(), "GemmRoutine", fp32, settings));
  const auto side = static_cast<Index>(settings.at("XGEMM_MIN_INDIRECT_SIZE"));
  return size.rows * size.columns * size.depth < side * side * side;
}

Index clblast_workspace_bytes(const Queue& queue, const Product& product) {
  // CLBlast always copies an operand that has an offset, so this gives the worst case.
  constexpr std::size_t offset = 1;
  cl_command_queue on = queue.get();
  std::size_t bytes = 0;
  check_clblast(clblast::GemmTempBufferSize<float>(
      by_rows, transpose_of(product.a), transpose_of(product.b), product.size.rows,
      product.size.columns, product.size.depth, offset, product.a.between_rows, offset,
      product.b.between_rows, offset, product.y.between_rows, &on, bytes));
  return static_cast<Index>(bytes);
}

Kernel bind_clblast(const Queue& queue, const Memory& memory, const Product& product,
                    const ProductBuffers& at, std::byte* workspace) {
  const ProductSize size = product.size;
  const Operand a(memory, at.a, product.a, size.rows, size.depth, product.batch);
  const Operand b(memory, at.b, product.b, size.depth, size.columns, product.batch);
  const Operand y(memory, at.y, product.y, size.rows, size.columns, product.batch);
  if (product.batch > 1 && clblast_batches(queue, size)) {
    return [=, on = queue.get()]() mutable {
      check_clblast(clblast::GemmStridedBatched(
          by_rows, transpose_of(product.a), transpose_of(product.b), size.rows, size.columns,
          size.depth, 1.0F, a.buffer.get(), a.offset, product.a.between_rows,
          product.a.between_matrices, b.buffer.get(), b.offset, product.b.between_rows,
          product.b.between_matrices, 0.0F, y.buffer.get(), y.offset, product.y.between_rows,
          product.y.between_matrices, product.batch, &on));
    };
  }
  return [=, on = queue.get(), temporary = memory.locate(workspace).buffer]() mutable {
    for (Index i = 0; i < product.batch; ++i) {
      check_clblast(clblast::Gemm(
          by_rows, transpose_of(product.a), transpose_of(product.b), size.rows, size.columns,
          size.depth, 1.0F, a.buffer.get(), a.offset + i * product.a.between_matrices,
          product.a.between_rows, b.buffer.get(), b.offset + i * product.b.between_matrices,
          product.b.between_rows, 0.0F, y.buffer.get(), y.offset + i * product.y.between_matrices,
          product.y.between_rows, &on, nullptr, temporary));
    }
  };
}

std::string clblast_version() {
  return fmt::format("{}.{}.{}", CLBLAST_VERSION_MAJOR, CLBLAST_VERSION_MINOR,
                     CLBLAST_VERSION_PATCH);
}

}  // namespace residua::opencl
