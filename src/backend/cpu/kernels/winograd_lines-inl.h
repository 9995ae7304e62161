// One dimension of each of Winograd's transforms, by the window's stride. In Lavin and Gray's
// notation, InputLine is B', OutputLine is A' and FilterLine is G. Each maps `from` vectors to
// `to`.
#if defined(RESIDUA_CPU_WINOGRAD_LINES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RESIDUA_CPU_WINOGRAD_LINES_INL_H
#undef RESIDUA_CPU_WINOGRAD_LINES_INL_H
#else
#define RESIDUA_CPU_WINOGRAD_LINES_INL_H
#endif

#include "backend/cpu/kernels/lanes-inl.h"
#include "backend/cpu/winograd.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

using V = hn::Vec<Wide>;

// NOLINTBEGIN(*-c-arrays): a vector type's attributes are lost in a template's argument.
HWY_INLINE V times(float factor, V x) { return hn::Mul(hn::Set(Wide(), factor), x); }
HWY_INLINE V plus_times(V base, float factor, V x) {
  return hn::MulAdd(hn::Set(Wide(), factor), x, base);
}

/// Evaluates a polynomial at a point and at its negative, from its even and odd parts.
HWY_INLINE void mirrored(V even, float point, V odd, V* both) {
  both[0] = plus_times(even, point, odd);
  both[1] = hn::NegMulAdd(hn::Set(Wide(), point), odd, even);
}

template <Index stride>
struct InputLine;
template <Index stride>
struct OutputLine;
template <Index stride>
struct TransposedOutputLine;
template <Index stride>
struct FilterLine;
template <Index stride>
struct TransposedFilterLine;

// At stride 1 the polynomials are evaluated at 0, at plus and minus `near` and `far`, and at
// infinity. These lose less to rounding than the usual 1 and 2 do.
constexpr float near = 0.625F, far = 1.5F;
constexpr float near2 = near * near, far2 = far * far;
// These are the reciprocals of the denominators in Lagrange's interpolation.
constexpr float at_zero = 1 / (near2 * far2);
constexpr float at_near = 1 / (2 * near2 * (near2 - far2));
constexpr float at_far = 1 / (2 * far2 * (far2 - near2));

template <>
struct InputLine<1> {
  static constexpr Index from = 6, to = 6;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = plus_times(plus_times(x[4], -near2 - far2, x[2]), near2 * far2, x[0]);
    mirrored(plus_times(x[4], -far2, x[2]), near, plus_times(x[3], -far2, x[1]), y + 1);
    mirrored(plus_times(x[4], -near2, x[2]), far, plus_times(x[3], -near2, x[1]), y + 3);
    y[5] = plus_times(plus_times(x[5], -near2 - far2, x[3]), near2 * far2, x[1]);
  }
};

template <>
struct OutputLine<1> {
  static constexpr Index from = 6, to = 4;
  static HWY_INLINE void apply(const V* x, V* y) {
    const V near_sum = hn::Add(x[1], x[2]);
    const V far_sum = hn::Add(x[3], x[4]);
    const V near_difference = hn::Sub(x[1], x[2]);
    const V far_difference = hn::Sub(x[3], x[4]);
    y[0] = hn::Add(hn::Add(x[0], near_sum), far_sum);
    y[1] = plus_times(times(near, near_difference), far, far_difference);
    y[2] = plus_times(times(near2, near_sum), far2, far_sum);
    y[3] = plus_times(plus_times(x[5], near2 * near, near_difference), far2 * far, far_difference);
  }
};

template <>
struct TransposedOutputLine<1> {
  static constexpr Index from = 4, to = 6;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = x[0];
    mirrored(plus_times(x[0], near2, x[2]), near, plus_times(x[1], near2, x[3]), y + 1);
    mirrored(plus_times(x[0], far2, x[2]), far, plus_times(x[1], far2, x[3]), y + 3);
    y[5] = x[3];
  }
};

template <>
struct FilterLine<1> {
  static constexpr Index from = 3, to = 6;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = times(at_zero, x[0]);
    mirrored(times(at_near, plus_times(x[0], near2, x[2])), at_near * near, x[1], y + 1);
    mirrored(times(at_far, plus_times(x[0], far2, x[2])), at_far * far, x[1], y + 3);
    y[5] = x[2];
  }
};

template <>
struct TransposedFilterLine<1> {
  static constexpr Index from = 6, to = 3;
  static HWY_INLINE void apply(const V* x, V* y) {
    const V near_sum = times(at_near, hn::Add(x[1], x[2]));
    const V far_sum = times(at_far, hn::Add(x[3], x[4]));
    y[0] = plus_times(hn::Add(near_sum, far_sum), at_zero, x[0]);
    y[1] =
        plus_times(times(at_near * near, hn::Sub(x[1], x[2])), at_far * far, hn::Sub(x[3], x[4]));
    y[2] = plus_times(plus_times(x[5], near2, near_sum), far2, far_sum);
  }
};

// At stride 2 they are evaluated at 0, 1, -1, 1/2 and infinity.
constexpr float at_minus_one = -1.0F / 3, at_half = -8.0F / 3;

template <>
struct InputLine<2> {
  static constexpr Index from = 5, to = 5;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[3] = hn::Sub(x[3], x[1]);
    y[0] = plus_times(y[3], 0.5F, hn::Sub(x[0], x[2]));
    y[1] = plus_times(x[3], 0.5F, hn::Sub(x[2], x[1]));
    y[2] = plus_times(plus_times(x[3], -1.5F, x[2]), 0.5F, x[1]);
    y[4] = plus_times(hn::Sub(x[4], x[2]), -0.5F, y[3]);
  }
};

template <>
struct OutputLine<2> {
  static constexpr Index from = 5, to = 4;
  static HWY_INLINE void apply(const V* x, V* y) {
    const V sum = hn::Add(x[1], x[2]);
    const V difference = hn::Sub(x[1], x[2]);
    y[0] = hn::Add(hn::Add(x[0], x[3]), sum);
    y[1] = plus_times(difference, 0.5F, x[3]);
    y[2] = plus_times(sum, 0.25F, x[3]);
    y[3] = plus_times(hn::Add(difference, x[4]), 0.125F, x[3]);
  }
};

template <>
struct TransposedOutputLine<2> {
  static constexpr Index from = 4, to = 5;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = x[0];
    mirrored(hn::Add(x[0], x[2]), 1, hn::Add(x[1], x[3]), y + 1);
    y[3] = plus_times(plus_times(x[0], 0.25F, x[2]), 0.5F, plus_times(x[1], 0.25F, x[3]));
    y[4] = x[3];
  }
};

template <>
struct FilterLine<2> {
  static constexpr Index from = 2, to = 5;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = hn::Add(x[0], x[0]);
    y[1] = hn::Add(x[0], x[1]);
    y[2] = times(at_minus_one, hn::Sub(x[0], x[1]));
    y[3] = times(at_half, plus_times(x[0], 0.5F, x[1]));
    y[4] = x[1];
  }
};

template <>
struct TransposedFilterLine<2> {
  static constexpr Index from = 5, to = 2;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = plus_times(plus_times(plus_times(x[1], 2, x[0]), at_minus_one, x[2]), at_half, x[3]);
    y[1] = plus_times(plus_times(hn::Add(x[1], x[4]), -at_minus_one, x[2]), at_half / 2, x[3]);
  }
};

/// Applies a line's transform down and then across. `read` and `write` take a row and a column.
template <class Line, class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  V half[Line::to][Line::from];
  unrolled<Line::from>([&](auto column) RESIDUA_LAMBDA {
    V x[Line::from];
    V y[Line::to];
    unrolled<Line::from>([&](auto row) RESIDUA_LAMBDA { x[row] = read(row, column); });
    Line::apply(x, y);
    unrolled<Line::to>([&](auto row) RESIDUA_LAMBDA { half[row][column] = y[row]; });
  });
  unrolled<Line::to>([&](auto row) RESIDUA_LAMBDA {
    V y[Line::to];
    Line::apply(half[row], y);
    unrolled<Line::to>([&](auto column) RESIDUA_LAMBDA { write(row, column, y[column]); });
  });
}
// NOLINTEND(*-c-arrays)

/// Returns a phase's index among the phases at a point, or -1 if the phase does not use that point.
/// A phase's two bits say whether it meets only a single tap downwards and across.
constexpr Index place_of_phase(Index phase, Index row, Index column) {
  if ((phase / 2 == 1 && row == 4) || (phase % 2 == 1 && column == 4)) return -1;
  return column == 4 ? phase / 2 : phase;
}

/// Prefetches a slice of the next tile. Calls for all vectors of channels cover that tile in memory
/// order.
HWY_INLINE void fetch_next_tile(const float* tile, const winograd::TileLayout& layout, Index c) {
  const Index share = layout.step * layout.step * layout.points();
  const float* next = tile + layout.tile + c * (layout.points() * layout.point) / layout.channels;
  for (Index i = 0; i < share * lanes(Wide()); i += 16) __builtin_prefetch(next + i, 0, 2);
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
