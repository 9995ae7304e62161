// The matrix product in fp32, and the packing of its b.
#include "backend/cpu/kernels/product_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

static Index panel_width() { return panel_floats; }

static bool has_wide_x86_vectors() { return true; }

struct Fp32 {
  static HWY_INLINE hn::Vec<Wide> multiply_add(hn::Vec<Wide> a, hn::Vec<Wide> b,
                                               hn::Vec<Wide> sum) {
    return hn::MulAdd(a, b, sum);
  }
};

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
        multiply_panels<Fp32>(piece, ahead);
      });
}

static void multiply_blocks(const Product& p, ReadAhead& ahead) {
  if (p.a_row == 1 && p.b_k != 0 && p.a_k > 64 && p.columns > 32 &&
      is_scattered(p.a_k, std::min(p.depth, slab_depth()))) {
    multiply_transposed(p, ahead);
  } else {
    multiply_panels<Fp32>(p, ahead);
  }
}

static void pack_panels(PackArgs a, Range pieces) {
  const Wide d;
  const auto apart = lanes_apart(a.column_stride);
  for (Index piece = pieces.begin; piece < pieces.end; ++piece) {
    const PackedPiece place(a.depth, round_up(a.columns, column_unit), piece, panel_floats);
    const Index columns = std::min(column_unit, a.columns - piece * column_unit);
    for (Index k = 0; k < a.depth; ++k) {
      const float* from = a.from + k * a.k_stride + piece * column_unit * a.column_stride;
      float* to = a.packed + place.start + k * place.stride;
      if (columns < column_unit) {
        for (Index i = 0; i < column_unit; ++i) to[i] = i < columns ? from[i * a.column_stride] : 0;
        continue;
      }
      for (Index i = 0; i < column_unit; i += vector_floats) {
        hn::StoreU(a.column_stride == 1 ? hn::LoadU(d, from + i)
                                        : hn::GatherIndex(d, from + i * a.column_stride, apart),
                   d, to + i);
      }
    }
  }
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
