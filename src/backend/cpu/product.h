// The single-threaded matrix product that all our convolutions are made of. Strides count floats.
// Nothing here may be called unless has_wide_x86_vectors() is true.
#pragma once

#include "backend/cpu/read_ahead.h"
#include "graph/window.h"

namespace residua::cpu {

/// A result's columns come in multiples of this.
inline constexpr Index column_unit = 16;

/// The kernel takes this many rows at a time, so a multiple of it is quickest.
inline constexpr Index tile_rows = 6;

/// Fewer multiply-adds than this take less time than dividing them between threads does.
inline constexpr Index least_shared_work = 200'000;

/// Describes c = a b, or with `add` c += a b. `depth` is K, the length of each dot product. The
/// elements are a[row * a_row + k * a_k], b[k * b_k + column] and c[row * c_row + column].
struct Product {
  Index rows, columns, depth;
  const float* a;
  Index a_row, a_k;
  /// If `b_k` is 0, b is packed as pack_panels() leaves it.
  const float* b;
  Index b_k;
  float* c;
  Index c_row;
  bool add = false;
  /// A cold b is not in this core's cache, so the kernel prefetches it. It must be packed.
  bool b_is_cold = false;
  /// The kernel counts some of a's zeros, and skips them all if there are enough. Whether it does
  /// changes no bit of c, unless b has an infinity or a NaN. Set this only if can_skip_zeros().
  bool a_may_be_sparse = false;

  [[nodiscard]] Index work() const { return rows * columns * depth; }
};

void multiply_blocks(const Product& product, ReadAhead& ahead);

/// Tells whether this instruction set has a kernel for a sparse a. It takes the columns in
/// multiples of `sparse_columns`.
[[nodiscard]] bool can_skip_zeros();
inline constexpr Index sparse_columns = 64;

/// A packed matrix is a sequence of panels of this many columns, each stored row by row. The last
/// panel may be narrower.
[[nodiscard]] Index panel_width();

struct PackArgs {
  Index depth, columns;
  const float* from;
  /// One of these two strides must be 1.
  Index k_stride, column_stride;
  float* packed;
};
/// Packs some of a matrix. A piece is `column_unit` of its columns, and zeros fill up the last.
void pack_panels(const PackArgs& args, Range pieces);

/// Transposes `column_unit` rows of a matrix.
void transpose_strip(const float* from, Index from_stride, Index columns, float* to,
                     Index to_stride);

/// Where a piece begins in a packed matrix, and the stride of its rows.
struct PackedPiece {
  PackedPiece(Index depth, Index columns, Index piece, Index panel)
      : start(piece * column_unit / panel * panel * depth + piece * column_unit % panel),
        stride(std::min(panel, columns - piece * column_unit / panel * panel)) {}

  Index start, stride;
};

struct PatchArgs {
  DType type;
  Window window;
  Shape x_shape, y_shape;
  void* x;
  /// A patch is followed by zeros up to a multiple of `column_unit`.
  Index stride;
};
/// Writes a row for each of y's `pixels`, with the values under its window in a filter's order
/// (im2col).
void gather_patches(const PatchArgs& args, Range pixels, float* patches);
/// Applies the transpose of gather_patches() (col2im), and writes `lines` of x, which are numbered
/// through the batch. `patches` begins with y's pixel `first`, and has all that touch those lines.
void sum_patches_into_x(const PatchArgs& args, Range lines, const float* patches, Index first);

/// Tells whether the processor has AVX2 or AVX-512, the only instruction sets for which our
/// convolutions are tuned and compiled.
[[nodiscard]] bool has_wide_x86_vectors();

}  // namespace residua::cpu
