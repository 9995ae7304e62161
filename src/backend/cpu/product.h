#pragma once

#include "backend/cpu/read_ahead.h"
#include "graph/window.h"

// The matrix product that all our convolutions are made of, for one thread. Strides count floats.
namespace residua::cpu {

/// A result's columns come in multiples of this.
inline constexpr Index column_unit = 16;

/// c = a b, or c += a b.
struct Product {
  Index rows, columns, terms;
  const float* a;
  Index a_row, a_term;
  /// As pack_panels() leaves it if `b_term` is 0.
  const float* b;
  Index b_term;
  float* c;
  Index c_row;
  bool add = false;
  /// They are not in this core's cache.
  bool b_is_far = false, c_is_far = false;

  [[nodiscard]] Index work() const { return rows * columns * terms; }
};

void multiply_blocks(const Product& product, ReadAhead& ahead);
/// The part of it for 16 or 32 columns. False if it has no kernel for the product.
[[nodiscard]] bool multiply_if_small(const Product& product, ReadAhead& ahead);

/// A packed matrix has panels of so many columns, each row after row. The last may be narrower.
[[nodiscard]] Index panel_width();

struct PackArgs {
  Index terms, columns;
  const float* from;
  Index term_stride, column_stride;
  float* packed;
};
/// `pieces` count `column_unit` columns each.
void pack_panels(const PackArgs& args, Range pieces);

/// Where such a piece begins in a packed matrix, and the stride of its rows.
struct PackedPiece {
  PackedPiece(Index terms, Index columns, Index piece, Index panel)
      : start(piece * column_unit / panel * panel * terms + piece * column_unit % panel),
        stride(std::min(panel, columns - piece * column_unit / panel * panel)) {}

  Index start, stride;
};

struct PatchArgs {
  Window window;
  Shape x_shape, y_shape;
  const float* x;
  /// A patch is followed by zeros up to a multiple of `column_unit`.
  Index stride;
};
/// Writes a row for each of y's `pixels`, of the values under its window in a filter's order.
void gather_patches(const PatchArgs& args, Range pixels, float* patches);

/// Whether the kernels have AVX2 or AVX-512, which is where they have been measured.
[[nodiscard]] bool has_wide_x86_vectors();

}  // namespace residua::cpu
