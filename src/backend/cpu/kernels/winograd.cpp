// The polynomials are evaluated at 0, at plus and minus `near` and `far`, and at infinity. These
// lose less to rounding than the usual 1 and 2 do.
#include "backend/cpu/winograd.h"

#include "backend/cpu/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

using winograd::Band;
using winograd::tile_side;
using V = hn::Vec<Wide>;

constexpr float near = 0.625F, far = 1.5F;
constexpr float near2 = near * near, far2 = far * far;
// Lagrange's denominators.
constexpr float at_zero = 1 / (near2 * far2);
constexpr float at_near = 1 / (2 * near2 * (near2 - far2));
constexpr float at_far = 1 / (2 * far2 * (far2 - near2));

// NOLINTBEGIN(*-c-arrays): a vector type's attributes are lost in a template's argument.
HWY_INLINE V times(float factor, V x) { return hn::Mul(hn::Set(Wide(), factor), x); }
HWY_INLINE V plus_times(V base, float factor, V x) {
  return hn::MulAdd(hn::Set(Wide(), factor), x, base);
}

/// The values at a point and at its negative, from a polynomial's even and odd parts.
HWY_INLINE void mirrored(V even, float point, V odd, V* both) {
  both[0] = plus_times(even, point, odd);
  both[1] = hn::NegMulAdd(hn::Set(Wide(), point), odd, even);
}

// Each is one dimension of a transform.
struct InputLine {
  static constexpr Index from = 6, to = 6;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = plus_times(plus_times(x[4], -near2 - far2, x[2]), near2 * far2, x[0]);
    mirrored(plus_times(x[4], -far2, x[2]), near, plus_times(x[3], -far2, x[1]), y + 1);
    mirrored(plus_times(x[4], -near2, x[2]), far, plus_times(x[3], -near2, x[1]), y + 3);
    y[5] = plus_times(plus_times(x[5], -near2 - far2, x[3]), near2 * far2, x[1]);
  }
};

struct OutputLine {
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

/// OutputLine's transpose.
struct OutputGradientLine {
  static constexpr Index from = 4, to = 6;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = x[0];
    mirrored(plus_times(x[0], near2, x[2]), near, plus_times(x[1], near2, x[3]), y + 1);
    mirrored(plus_times(x[0], far2, x[2]), far, plus_times(x[1], far2, x[3]), y + 3);
    y[5] = x[3];
  }
};

struct FilterLine {
  static constexpr Index from = 3, to = 6;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = times(at_zero, x[0]);
    mirrored(times(at_near, plus_times(x[0], near2, x[2])), at_near * near, x[1], y + 1);
    mirrored(times(at_far, plus_times(x[0], far2, x[2])), at_far * far, x[1], y + 3);
    y[5] = x[2];
  }
};

/// FilterLine's transpose.
struct FilterGradientLine {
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

/// Applies a line's transform down and then across. Both functions take a row and a column.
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

/// Calls `body(pixel, inside, tile)` for each tile of the band and vector of channels. `pixel` and
/// `inside` take a row and a column in a square that begins `halo` before the tile.
template <Index halo, class Body>
HWY_INLINE void for_each_tile(const Band& band, const Body& body) {
  constexpr Index side = tile_side + 2 * halo;
  const Index channels = band.layout.channels;
  const Index line = band.width * channels;
  const Index top = band.first_line - halo;
  float* tile = band.tiles;
  for (Index left = -halo; left + halo < band.width; left += tile_side, tile += band.layout.tile) {
    const auto run = [&](const auto& inside) RESIDUA_LAMBDA {
      for (Index c = 0; c < channels; c += lanes(Wide())) {
        if (band.far) {
          // The next tile, in the order in which it lies.
          const float* next = tile + band.layout.tile + c * band.layout.tile / channels;
          for (Index i = 0; i < winograd::points * lanes(Wide()); i += 16)
            __builtin_prefetch(next + i, 0, 2);
        }
        const Index corner = left * channels - halo * line + c;
        body([&](Index row, Index column)
                 RESIDUA_LAMBDA { return band.pixels + (corner + row * line + column * channels); },
             inside, tile + c);
      }
    };
    if (top >= 0 && top + side <= band.height && left >= 0 && left + side <= band.width) {
      run([](Index /*row*/, Index /*column*/) RESIDUA_LAMBDA { return true; });
      continue;
    }
    const auto bits = [](Index first, Index size) {
      return ((1U << std::min<Index>(+side, size - first)) - 1) & ~(first < 0 ? 1U : 0U);
    };
    run([rows = bits(top, band.height), columns = bits(left, band.width)](Index row, Index column)
            RESIDUA_LAMBDA { return (rows >> row & columns >> column & 1U) != 0; });
  }
}

template <class Line, Index halo>
HWY_INLINE void transform_pixels(const Band& band) {
  const Wide d;
  for_each_tile<halo>(band, [&, point = band.layout.point](const auto& pixel, const auto& inside,
                                                           float* tile) RESIDUA_LAMBDA {
    transform_square<Line>(
        [&](Index row, Index column) RESIDUA_LAMBDA {
          return inside(row, column) ? hn::LoadU(d, pixel(row, column)) : hn::Zero(d);
        },
        [&](Index /*row*/, Index /*column*/, V value) RESIDUA_LAMBDA {
          hn::StoreU(value, d, tile);
          tile += point;
        });
  });
}

// Arguments come by value: a store could otherwise alias them.
void transform_inputs(Band band) { transform_pixels<InputLine, 1>(band); }

void transform_output_gradients(Band band) { transform_pixels<OutputGradientLine, 0>(band); }

void restore_outputs(Band band) {
  const Wide d;
  for_each_tile<0>(band, [&, point = band.layout.point](const auto& pixel, const auto& inside,
                                                        const float* tile) RESIDUA_LAMBDA {
    transform_square<OutputLine>(
        [&](Index row, Index column)
            RESIDUA_LAMBDA { return hn::LoadU(d, tile + (row * 6 + column) * point); },
        [&](Index row, Index column, V value) RESIDUA_LAMBDA {
          if (inside(row, column)) hn::StoreU(value, d, pixel(row, column));
        });
  });
}

void transform_filters(winograd::FilterArgs a, Range pieces) {
  const Wide d;
  const Index terms = a.backward ? a.outputs : a.inputs;
  const Index columns = a.backward ? a.inputs : a.outputs;
  const Index filter = 9 * a.inputs;
  const Index panel = panel_width();
  const auto apart = lanes_apart(filter);
  // A panel at a time, so that each point's matrix is written in order.
  for (Index first = pieces.begin; first < pieces.end;) {
    const Index end = std::min(pieces.end, round_up(first + 1, panel / column_unit));
    const PackedPiece place(terms, columns, first, panel);
    for (Index term = 0; term < terms; ++term) {
      for (Index i = 0; i < (end - first) * column_unit; i += lanes(d)) {
        const Index column = first * column_unit + i;
        float* to = a.packed + place.start + term * place.stride + i;
        transform_square<FilterLine>(
            [&](Index row, Index across) RESIDUA_LAMBDA {
              const Index tap = row * 3 + across;
              return a.backward
                         ? hn::LoadU(d, a.filters + term * filter + (8 - tap) * a.inputs + column)
                         : hn::GatherIndex(d, a.filters + column * filter + tap * a.inputs + term,
                                           apart);
            },
            [&](Index /*row*/, Index /*column*/, V value) RESIDUA_LAMBDA {
              __builtin_prefetch(to + 4 * place.stride, 0, 2);
              hn::StoreU(value, d, to);
              to += a.point_stride;
            });
      }
    }
    first = end;
  }
}

void restore_filter_gradients(winograd::FilterGradientArgs a, Range outputs) {
  const Wide d;
  const Index inputs = a.layout.channels;
  for (Index output = outputs.begin; output < outputs.end; ++output) {
    for (Index c = 0; c < inputs; c += lanes(d)) {
      const float* tile = a.transformed + output * a.layout.tile;
      const float* next = tile + a.layout.tile + c * a.layout.tile / inputs;
      for (Index i = 0; i < winograd::points * lanes(d); i += 16)
        __builtin_prefetch(next + i, 0, 2);
      transform_square<FilterGradientLine>(
          [&](Index row, Index column) RESIDUA_LAMBDA {
            const float* from = tile + (row * 6 + column) * a.layout.point + c;
            V sum = hn::LoadU(d, from);
            for (Index copy = 1; copy < a.copies; ++copy)
              sum = hn::Add(sum, hn::LoadU(d, from + copy * a.copy_stride));
            return sum;
          },
          [&](Index row, Index column, V value) RESIDUA_LAMBDA {
            hn::StoreU(value, d, a.gradients + (output * 9 + row * 3 + column) * inputs + c);
          });
    }
  }
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace residua::cpu {

HWY_EXPORT(transform_inputs);
void winograd::transform_inputs(const Band& band) { HWY_DYNAMIC_DISPATCH(transform_inputs)(band); }

HWY_EXPORT(transform_output_gradients);
void winograd::transform_output_gradients(const Band& band) {
  HWY_DYNAMIC_DISPATCH(transform_output_gradients)(band);
}

HWY_EXPORT(restore_outputs);
void winograd::restore_outputs(const Band& band) { HWY_DYNAMIC_DISPATCH(restore_outputs)(band); }

HWY_EXPORT(transform_filters);
void winograd::transform_filters(const FilterArgs& args, Range pieces) {
  HWY_DYNAMIC_DISPATCH(transform_filters)(args, pieces);
}

HWY_EXPORT(restore_filter_gradients);
void winograd::restore_filter_gradients(const FilterGradientArgs& args, Range outputs) {
  HWY_DYNAMIC_DISPATCH(restore_filter_gradients)(args, outputs);
}

}  // namespace residua::cpu
#endif
