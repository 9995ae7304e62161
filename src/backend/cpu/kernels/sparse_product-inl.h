// The matrix product for an a with many zeros, such as a ReLU's output. It multiplies one row of a
// at a time, and only the values that are not zero. That takes a load for each multiply-add, so it
// pays only where at least a quarter of a is zero.
//
// The terms are added in the order of multiply_panels(). So for a finite b both give the same bits,
// and one image's result does not depend on the zeros of the others in its batch.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

// With AVX-512, a b of as many vectors would not fit the L1 cache.
constexpr bool has_sparse_kernel = vector_floats == 8;

/// A pass takes so many of K, one for each bit of a mask, and so many columns. That much of b fills
/// half of the L1 cache.
constexpr Index pass_depth = 64, pass_columns = sparse_columns;
constexpr Index pass_panels = pass_columns / column_unit;
constexpr Index most_pass_rows = TransposedPieces::most_rows;

/// Has a word for each row of a, whose bits tell which of a pass's values are not zero.
using NonzeroMasks = std::array<std::uint64_t, most_pass_rows>;

// The two find_zeros functions test for zero, and find_nonzeros() inverts that, so that NaN is
// multiplied. Where a length is no multiple of a vector, they load the last vector from further
// back, so as not to read past the end of a.
HWY_INLINE void find_zeros_along_rows(const Product& p, Range ks, NonzeroMasks& zeros) {
  const Wide d;
  for (Index row = 0; row < p.rows; ++row) {
    const float* a = p.a + row * p.a_row + ks.begin;
    const auto bits_from = [&](Index k) RESIDUA_LAMBDA {
      std::array<std::uint8_t, 8> bits{};
      hn::StoreMaskBits(d, hn::Eq(hn::LoadU(d, a + k), hn::Zero(d)), bits.data());
      return std::uint64_t{bits[0]} << k;
    };
    std::uint64_t mask = bits_from(ks.size() - vector_floats);
    for (Index k = 0; k < ks.size() - vector_floats; k += vector_floats) mask |= bits_from(k);
    zeros[row] = mask;
  }
}

HWY_INLINE void find_zeros_down_columns(const Product& p, Range ks, NonzeroMasks& zeros) {
  const Wide d;
  const hn::RebindToUnsigned<Wide> words;
  constexpr Index word_bits = 32;
  for (Index next = 0; next < p.rows; next += vector_floats) {
    const Index row = std::min(next, p.rows - vector_floats);
    std::array<std::uint32_t, 2 * vector_floats> halves;  // NOLINT(*-member-init)
    for (Index half = 0; half < 2; ++half) {
      const Index first = ks.begin + half * word_bits;
      auto bits = hn::Zero(words);
      // A comparison's true is minus one.
      for (Index k = std::min(first + word_bits, ks.end) - 1; k >= first; --k) {
        const auto is_zero = hn::Eq(hn::LoadU(d, p.a + k * p.a_k + row), hn::Zero(d));
        bits = hn::Sub(hn::Add(bits, bits), hn::BitCast(words, hn::VecFromMask(d, is_zero)));
      }
      hn::StoreU(bits, words, halves.data() + half * vector_floats);
    }
    for (Index i = 0; i < vector_floats; ++i)
      zeros[row + i] = std::uint64_t{halves[vector_floats + i]} << word_bits | halves[i];
  }
}

/// Fills `masks` for the values `ks` of each row, and returns how many of them are not zero.
HWY_NOINLINE static Index find_nonzeros(const Product& p, Range ks, NonzeroMasks& masks) {
  if (p.a_k == 1) {
    find_zeros_along_rows(p, ks, masks);
  } else {
    find_zeros_down_columns(p, ks, masks);
  }
  const std::uint64_t all = ~std::uint64_t{0} >> (pass_depth - ks.size());
  Index count = 0;
  for (Index row = 0; row < p.rows; ++row) count += std::popcount(masks[row] ^= all);
  return count;
}

struct PassArgs {
  Index rows;
  const float* a;
  Index a_row, a_k;
  const std::uint64_t* masks;
  /// The rows of b are `column_unit` apart, and its panels `b_panel`.
  const float* b;
  Index b_panel;
  /// The sums wait here between the passes of a slab.
  float* partial;
  bool is_first, is_last;
  float* c;
  Index c_row;
  bool add;
  /// Each row prefetches `line_count` of these addresses.
  const Address* lines;
  Index line_count;
};

// NOLINTBEGIN(*-c-arrays): a vector type's attributes are lost in a template's argument.
HWY_NOINLINE static void multiply_nonzeros(PassArgs t) {
  const Wide d;
  constexpr Index vectors = pass_columns / vector_floats;
  constexpr Index in_panel = vectors / pass_panels;
  for (; t.rows > 0; --t.rows, t.a += t.a_row, t.partial += pass_columns, t.c += t.c_row) {
    hn::Vec<Wide> sums[vectors];
    unrolled<vectors>([&](auto v) RESIDUA_LAMBDA {
      sums[v] = t.is_first ? hn::Zero(d) : hn::Load(d, t.partial + v * vector_floats);
    });
    if (t.is_last) {
      unrolled<pass_panels>([&](auto line) RESIDUA_LAMBDA {
        __builtin_prefetch(t.c + 2 * t.c_row + line * column_unit, 0, 3);
      });
    }
    for (const Address* end = t.lines + t.line_count; t.lines != end; ++t.lines) prefetch(*t.lines);
    for (std::uint64_t mask = *t.masks++; mask != 0; mask &= mask - 1) {
      const Index k = std::countr_zero(mask);
      const auto of_a = hn::Set(d, t.a[k * t.a_k]);
      const float* b = t.b + k * column_unit;
      unrolled<vectors>([&](auto v) RESIDUA_LAMBDA {
        if (v % in_panel == 0) b = opaque(v == 0 ? b : b + t.b_panel);
        sums[v] = hn::MulAdd(of_a, hn::LoadU(d, b + v % in_panel * vector_floats), sums[v]);
      });
    }
    if (t.is_last && t.add) {
      unrolled<vectors>([&](auto v) RESIDUA_LAMBDA {
        sums[v] = hn::Add(sums[v], hn::LoadU(d, t.c + v * vector_floats));
      });
    }
    float* to = t.is_last ? t.c : t.partial;
    unrolled<vectors>([&](auto v)
                          RESIDUA_LAMBDA { hn::StoreU(sums[v], d, to + v * vector_floats); });
  }
}
// NOLINTEND(*-c-arrays)

/// Multiplies by the first whole multiple of `pass_columns` of b's columns.
class SparseProduct {
 public:
  HWY_INLINE SparseProduct(const Product& product, ReadAhead& ahead)  // NOLINT(*-member-init)
      : p_(product), ahead_(ahead), columns_(p_.columns / pass_columns * pass_columns) {}

  /// Returns the number of columns that it has computed. That is none if a has too few zeros.
  HWY_INLINE Index run() {
    const Index slabs = divide_up(p_.depth, slab_depth());
    for (Index number = 0; number < slabs; ++number) {
      const Range slab = share_of(p_.depth, number, slabs);
      const Index passes = divide_up(slab.size(), pass_depth);
      std::array<Range, most_passes> ks{};
      for (Index pass = 0; pass < passes; ++pass) {
        const Range share = share_of(slab.size(), pass, passes);
        ks[pass] = {slab.begin + share.begin, slab.begin + share.end};
        const Index nonzeros = find_nonzeros(p_, ks[pass], masks_[pass]);
        if (ks[pass].begin == 0 && 100 * nonzeros > most_percent * p_.rows * share.size()) return 0;
      }
      for (Index column = 0; column < columns_; column += pass_columns) {
        for (Index pass = 0; pass < passes; ++pass) run_pass(slab, ks[pass], masks_[pass], column);
      }
    }
    return columns_;
  }

 private:
  static constexpr Index most_passes = divide_up(max_depth, pass_depth);
  /// If more of the first pass's values than this are not zero, the dense kernel is as fast.
  static constexpr Index most_percent = 72;

  [[nodiscard]] HWY_INLINE const float* packed_b(Index column, Index k) const {
    return p_.b + column * p_.depth + k * column_unit;
  }

  /// Returns the part of a packed b that the pass after this one reads.
  [[nodiscard]] HWY_INLINE const float* next_b(Range slab, Range ks, Index column) const {
    if (ks.end < slab.end) return packed_b(column, ks.end);
    if (column + pass_columns < columns_) return packed_b(column + pass_columns, slab.begin);
    return packed_b(0, slab.end);
  }

  HWY_INLINE void run_pass(Range slab, Range ks, const NonzeroMasks& masks, Index column) {
    PassArgs t{.rows = p_.rows,
               .a = p_.a + ks.begin * p_.a_k,
               .a_row = p_.a_row,
               .a_k = p_.a_k,
               .masks = masks.data(),
               .b = packed_b(column, ks.begin),
               .b_panel = p_.depth * column_unit,
               .partial = partial_.data(),
               .is_first = ks.begin == slab.begin,
               .is_last = ks.end == slab.end,
               .c = p_.c + column,
               .c_row = p_.c_row,
               .add = p_.add || slab.begin > 0,
               .lines = lines_.data(),
               .line_count = 0};
    if (p_.b_k != 0) {
      t.b = b_.data();
      t.b_panel = pass_depth * column_unit;
      for (Index k = 0; k < ks.size(); ++k) {
        copy_together(p_.b + (ks.begin + k) * p_.b_k + column, column_unit, pass_panels,
                      column_unit, b_.data() + k * column_unit, t.b_panel);
      }
    }
    Index count = 0;
    for (Index k = 0; p_.b_is_cold && k < ks.size(); ++k) {
      const Address row = address_of(next_b(slab, ks, column)) + k * ReadAhead::line_bytes;
      for (Index panel = 0; panel < pass_panels; ++panel)
        lines_[count++] = row + panel * p_.depth * ReadAhead::line_bytes;
    }
    count += ahead_.take(p_.rows * pass_columns * ks.size(), &lines_[count], most_lines - count);
    t.line_count = quotient(count + p_.rows - 1, p_.rows);
    for (; count < p_.rows * t.line_count; ++count) lines_[count] = lines_[0];
    multiply_nonzeros(t);
  }

  static constexpr Index most_lines = 4096;

  HWY_ALIGN std::array<float, most_pass_rows * pass_columns> partial_;
  HWY_ALIGN std::array<float, pass_depth * pass_columns> b_;
  std::array<NonzeroMasks, most_passes> masks_;
  std::array<Address, most_lines + most_pass_rows> lines_;
  const Product& p_;
  ReadAhead& ahead_;
  Index columns_;
};

/// Returns the number of b's first columns by which it has multiplied, which may be none.
HWY_NOINLINE static Index multiply_if_sparse(const Product& p, ReadAhead& ahead) {
  if (!has_sparse_kernel || p.columns < pass_columns || p.depth < 16 || p.rows < 16 ||
      p.rows > most_pass_rows)
    return 0;
  return SparseProduct(p, ahead).run();
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
