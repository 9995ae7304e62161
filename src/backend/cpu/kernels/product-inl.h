// The matrix product in fp32, and the packing of its b.
#include "backend/cpu/kernels/product_tiles-inl.h"
// The sparse kernel uses the dense one's slabs, so it must be included second.
#include "backend/cpu/kernels/sparse_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

static Index panel_width() { return panel_floats; }

static bool has_wide_x86_vectors() { return true; }

static bool can_skip_zeros() { return has_sparse_kernel; }

struct Fp32 {
  static HWY_INLINE hn::Vec<Wide> multiply_add(hn::Vec<Wide> a, hn::Vec<Wide> b,
                                               hn::Vec<Wide> sum) {
    return hn::MulAdd(a, b, sum);
  }
};

HWY_INLINE void multiply_sparse_or_dense(const Product& p, ReadAhead& ahead) {
  multiply_panels<Fp32>(p, ahead, p.a_may_be_sparse ? multiply_if_sparse(p, ahead) : 0);
}

HWY_NOINLINE static void multiply_transposed(const Product& p, ReadAhead& ahead) {
  HWY_ALIGN TransposedPieces::Copy copy;  // NOLINT(*-member-init)
  TransposedPieces::for_each(
      p.rows, p.depth, [&](Range rows, Range ks, Index stride) RESIDUA_LAMBDA {
        Product piece = p;
        piece.rows = rows.size();
        piece.depth = ks.size();
        piece.a += ks.begin * p.a_k + rows.begin;
        piece.b += ks.begin * p.b_k;
        piece.c += rows.begin * p.c_row;
        piece.add = p.add || ks.begin > 0;
        if (piece.rows >= vector_floats) {
          piece.a = copy_together(piece.a, p.a_k, piece.depth, piece.rows, copy.data(), stride);
          piece.a_k = stride;
        }
        multiply_sparse_or_dense(piece, ahead);
      });
}

static void multiply_blocks(const Product& p, ReadAhead& ahead) {
  const bool needs_pieces = (p.a_may_be_sparse && p.rows > most_pass_rows) ||
                            (p.a_k > 64 && is_scattered(p.a_k, std::min(p.depth, slab_depth())));
  if (p.a_row == 1 && p.b_k != 0 && p.columns > 32 && needs_pieces) {
    multiply_transposed(p, ahead);
  } else {
    multiply_sparse_or_dense(p, ahead);
  }
}

// NOLINTBEGIN(*-c-arrays): a vector type's attributes are lost in a template's argument.
/// Transposes eight rows of four floats into four rows of eight.
HWY_INLINE void transpose_piece(const float* from, Index from_stride, float* to, Index to_stride) {
  const Half d;
  const hn::Half<Half> four;
  hn::Vec<Half> rows[4];
  unrolled<4>([&](auto row) RESIDUA_LAMBDA {
    rows[row] = hn::Combine(d, hn::LoadU(four, from + (row + 4) * from_stride),
                            hn::LoadU(four, from + row * from_stride));
  });
  const auto store_two = [&](auto even, auto odd, float* place) RESIDUA_LAMBDA {
    hn::StoreU(hn::InterleaveLower(d, even, odd), d, place);
    hn::StoreU(hn::InterleaveUpper(d, even, odd), d, place + to_stride);
  };
  store_two(hn::InterleaveLower(d, rows[0], rows[2]), hn::InterleaveLower(d, rows[1], rows[3]), to);
  store_two(hn::InterleaveUpper(d, rows[0], rows[2]), hn::InterleaveUpper(d, rows[1], rows[3]),
            to + 2 * to_stride);
}
// NOLINTEND(*-c-arrays)

static void transpose_strip(const float* from, Index from_stride, Index columns, float* to,
                            Index to_stride) {
  Index column = 0;
  for (; column + 4 <= columns; column += 4) {
    for (Index row = 0; row < column_unit; row += 8) {
      transpose_piece(from + row * from_stride + column, from_stride, to + column * to_stride + row,
                      to_stride);
    }
  }
  for (; column < columns; ++column) {
    for (Index row = 0; row < column_unit; ++row)
      to[column * to_stride + row] = from[row * from_stride + column];
  }
}

static void pack_panels(PackArgs a, Range pieces) {
  for (Index piece = pieces.begin; piece < pieces.end; ++piece) {
    const PackedPiece place(a.depth, round_up(a.columns, column_unit), piece, panel_floats);
    const Index columns = std::min(column_unit, a.columns - piece * column_unit);
    const float* from = a.from + piece * column_unit * a.column_stride;
    float* to = a.packed + place.start;
    if (columns < column_unit) {
      for (Index k = 0; k < a.depth; ++k, from += a.k_stride, to += place.stride) {
        for (Index i = 0; i < column_unit; ++i) to[i] = i < columns ? from[i * a.column_stride] : 0;
      }
    } else if (a.column_stride == 1) {
      copy_together(from, a.k_stride, a.depth, column_unit, to, place.stride);
    } else {
      transpose_strip(from, a.column_stride, a.depth, to, place.stride);
    }
  }
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
