// Transforms filters into one packed matrix for each of Winograd's points, and their gradients
// back.
#include "backend/cpu/kernels/winograd_lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

/// Returns which of the filter's nine taps a phase meets at a row and a column, or -1 for none.
constexpr Index tap_of(Index stride, Index phase, Index row, Index column, bool backward) {
  const Index down = phase / 2 + row * stride;
  const Index across = phase % 2 + column * stride;
  if (down > 2 || across > 2) return -1;
  return backward ? 8 - down * 3 - across : down * 3 + across;
}

/// Returns where a piece goes in a point's matrix. The piece's phase is number `place` of the
/// point's `phases`.
inline PackedPiece place_in_matrix(const winograd::FilterArgs& a, Index piece, Index phases,
                                   Index place) {
  if (a.backward) {
    return {a.outputs, phases * a.inputs, piece + place * a.inputs / column_unit, panel_width()};
  }
  PackedPiece found(phases * a.inputs, a.outputs, piece, panel_width());
  found.start += place * a.inputs * found.stride;
  return found;
}

/// The pieces must lie in one panel, so that each point's matrix is written in order.
template <Index stride, Index phase>
HWY_NOINLINE void transform_phase(winograd::FilterArgs a, Range consumed, Range pieces) {
  const Wide d;
  const Index filter = 9 * a.inputs;
  const auto apart = lanes_apart(filter);
  const std::array places{place_in_matrix(a, pieces.begin, 1, 0),
                          place_in_matrix(a, pieces.begin, 2, std::min<Index>(phase, 1)),
                          place_in_matrix(a, pieces.begin, 4, phase)};
  for (Index k = consumed.begin; k < consumed.end; ++k) {
    for (Index i = 0; i < pieces.size() * column_unit; i += lanes(d)) {
      const Index channel = pieces.begin * column_unit + i;
      float* matrix = a.packed + i;
      transform_square<FilterLine<stride>>(
          [&](Index row, Index column) RESIDUA_LAMBDA {
            const Index tap = tap_of(stride, phase, row, column, a.backward);
            if (tap < 0) return hn::Zero(d);
            const float* taps = a.filters + tap * a.inputs;
            return a.backward ? hn::LoadU(d, taps + k * filter + channel)
                              : hn::GatherIndex(d, taps + channel * filter + k, apart);
          },
          [&](Index row, Index column, V value) RESIDUA_LAMBDA {
            if (place_of_phase(phase, row, column) >= 0) {
              const PackedPiece& place = places[stride == 1 ? 0 : 2 - row / 4 - column / 4];
              float* to = matrix + place.start + k * place.stride;
              __builtin_prefetch(to + 4 * place.stride, 0, 2);
              hn::StoreU(value, d, to);
            }
            matrix += a.point_stride;
          });
    }
  }
}

static void transform_filters(const winograd::FilterArgs& a, Range consumed, Range pieces) {
  const Index run = std::gcd(panel_width(), a.backward ? a.inputs : a.outputs) / column_unit;
  for (Index first = pieces.begin; first < pieces.end;) {
    const Range some{first, std::min(pieces.end, round_up(first + 1, run))};
    if (a.stride == 1) {
      transform_phase<1, 0>(a, consumed, some);
    } else {
      unrolled<4>([&](auto phase) RESIDUA_LAMBDA { transform_phase<2, phase>(a, consumed, some); });
    }
    first = some.end;
  }
}

template <Index stride>
HWY_INLINE void restore_filter(const winograd::FilterGradientArgs& a, Index output) {
  using Line = TransposedFilterLine<stride>;
  const Wide d;
  const Index inputs = a.layout.channels;
  const float* tile = a.transformed + output * a.layout.tile;
  for (Index c = 0; c < inputs; c += lanes(d)) {
    fetch_next_tile(tile, a.layout, c);
    unrolled<stride * stride>([&](auto phase) RESIDUA_LAMBDA {
      transform_square<Line>(
          [&](Index row, Index column) RESIDUA_LAMBDA {
            const Index place = place_of_phase(phase, row, column);
            if (place < 0) return hn::Zero(d);
            const float* from =
                tile + (row * Line::from + column) * a.layout.point + place * inputs + c;
            V sum = hn::LoadU(d, from);
            for (Index copy = 1; copy < a.copies; ++copy)
              sum = hn::Add(sum, hn::LoadU(d, from + copy * a.copy_stride));
            return sum;
          },
          [&](Index row, Index column, V value) RESIDUA_LAMBDA {
            const Index tap = tap_of(stride, phase, row, column, true);
            if (tap >= 0) hn::StoreU(value, d, a.gradients + (output * 9 + tap) * inputs + c);
          });
    });
  }
}

// The arguments come by value, because a store could otherwise alias them.
static void restore_filter_gradients(winograd::FilterGradientArgs a, Range outputs) {
  for (Index output = outputs.begin; output < outputs.end; ++output) {
    if (a.layout.stride == 1) {
      restore_filter<1>(a, output);
    } else {
      restore_filter<2>(a, output);
    }
  }
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
