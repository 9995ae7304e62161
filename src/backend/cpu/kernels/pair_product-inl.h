// The kernels of pair_product.h.
#include "backend/cpu/kernels/product_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

static bool can_multiply_pairs([[maybe_unused]] bool emulated) {
#if defined(HWY_NATIVE_DOT_BF16) && HWY_NATIVE_DOT_BF16
  return true;
#else
  return emulated;
#endif
}

struct Bf16Pairs {
  static HWY_INLINE hn::Vec<Wide> multiply_add(hn::Vec<Wide> a, hn::Vec<Wide> b,
                                               hn::Vec<Wide> sum) {
    const hn::Repartition<hwy::bfloat16_t, Wide> halves;
    auto other = hn::Zero(Wide());
    sum = hn::ReorderWidenMulAccumulate(Wide(), hn::BitCast(halves, a), hn::BitCast(halves, b), sum,
                                        other);
#if defined(HWY_NATIVE_DOT_BF16) && HWY_NATIVE_DOT_BF16
    return sum;
#else
    return hn::Add(sum, other);
#endif
  }
};

/// Some columns of a matrix of bf16, whose rows lie `stride` pairs apart.
struct Bf16Columns {
  const float* matrix;
  Index stride, rows;
  Range columns;
};

/// Writes a row of pairs for each of `pairs` of the matrix's rows. Zeros complete the last pair.
HWY_INLINE void pair_up_rows(const Bf16Columns& from, Range pairs, float* to, Index to_stride) {
  for (Index pair = pairs.begin; pair < pairs.end; ++pair, to += to_stride) {
    const float* even = from.matrix + 2 * pair * from.stride;
    const bool has_odd = 2 * pair + 1 < from.rows;
    for_lanes(from.columns, [&](auto d, Index c) RESIDUA_LAMBDA {
      // Widening puts a value in the upper half of its word.
      const hn::RebindToUnsigned<decltype(d)> words;
      const auto word_from = [&](const float* row) RESIDUA_LAMBDA {
        return hn::BitCast(words, load(Storage<DType::bf16>(), d, row, c));
      };
      auto both = hn::ShiftRight<16>(word_from(even));
      if (has_odd) both = hn::Or(both, word_from(even + from.stride));
      hn::StoreU(hn::BitCast(d, both), d, to + (c - from.columns.begin));
    });
  }
}

static void multiply_pairs(const Product& p, ReadAhead& ahead) {
  multiply_panels<Bf16Pairs>(p, ahead);
}

static void multiply_row_pairs(const Product& p, ReadAhead& ahead) {
  // NOLINTBEGIN(*-member-init)
  HWY_ALIGN TransposedPieces::Copy a;
  HWY_ALIGN std::array<float, TransposedPieces::most_depth * panel_floats> b;
  // NOLINTEND(*-member-init)
  const auto multiply_piece = [&](Range rows, Range pairs, Index stride) RESIDUA_LAMBDA {
    pair_up_rows({p.a, p.a_k, p.depth, rows}, pairs, a.data(), stride);
    for (Index column = 0; column < p.columns; column += panel_floats) {
      const Index width = std::min(panel_floats, p.columns - column);
      pair_up_rows({p.b, p.b_k, p.depth, {column, column + width}}, pairs, b.data(), width);
      multiply_panels<Bf16Pairs>(
          {rows.size(), width, pairs.size(), a.data(), 1, stride, b.data(), 0,
           p.c + rows.begin * p.c_row + column, p.c_row, p.add || pairs.begin > 0},
          ahead);
    }
  };
  TransposedPieces::for_each(p.rows, divide_up(p.depth, 2), multiply_piece);
}

static void pack_row_pairs(const float* from, Index rows, Index columns, float* packed,
                           Range pieces) {
  const Index depth = divide_up(rows, 2);
  for (Index piece = pieces.begin; piece < pieces.end; ++piece) {
    const PackedPiece place(depth, columns, piece, panel_floats);
    pair_up_rows({from, columns / 2, rows, {piece * column_unit, (piece + 1) * column_unit}},
                 {0, depth}, packed + place.start, place.stride);
  }
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
