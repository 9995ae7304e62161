// The weight gradient as a blocked matrix product (Goto and van de Geijn 2008) whose depth is the
// pixels: dw[output][tap, channel] = sum of dy[pixel][output] * x[pixel under tap][channel].
// Packing gathers the taps, so no unfolded copy of x is ever made.
#include <algorithm>
#include <array>

#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/weight_gradient.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

// A tile of sums fills three quarters of the registers.
constexpr Index tile_rows = HWY_TARGET <= HWY_AVX3 ? 8 : 4;
constexpr Index tile_vectors = 3;
// One panel of dy stays in the first cache level, and a block of x in the second.
constexpr Index block_pixels = 256;
constexpr Index block_columns = 288;
// Panels lie a cache line more than their size apart, or packing would keep to one cache set.
constexpr Index line_floats = 16;
constexpr Index dy_panel_floats = block_pixels * tile_rows + line_floats;

HWY_INLINE Index x_panel_floats() {
  return block_pixels * tile_vectors * lanes(Wide()) + line_floats;
}

Index weight_gradient_packing_floats(Index outputs) {
  return outputs / tile_rows * dy_panel_floats +
         block_columns / (tile_vectors * lanes(Wide())) * x_panel_floats();
}

bool has_wide_x86_vectors() { return HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2; }

/// Panels of [pixel][tile_rows outputs].
HWY_INLINE void pack_dy(const float* dy, Index outputs, Index depth, float* packed) {
  constexpr Index group = 4;
  for (Index first = 0; first < depth; first += group) {
    const Index last = std::min(first + group, depth);
    for (Index k = 0; k < outputs; k += tile_rows) {
      float* panel = packed + k / tile_rows * dy_panel_floats;
      for (Index p = first; p < last; ++p) {
        std::memcpy(panel + p * tile_rows, dy + p * outputs + k, tile_rows * sizeof(float));
      }
    }
  }
}

/// Panels of [pixel][tile_vectors vectors of columns], with zeros for the padding.
HWY_INLINE void pack_x(const WeightGradientArgs& a, Range pixels, Range columns, float* packed) {
  const Wide d;
  const Axis down = a.window.vertical;
  const Axis across = a.window.horizontal;
  const Shape size = a.x_shape;
  struct Column {
    Index r, s, from, to;
  };
  std::array<Column, block_columns> table;  // NOLINT(*-member-init)
  const Index vectors = columns.size() / lanes(d);
  for (Index v = 0; v < vectors; ++v) {
    const Index column = columns.begin + v * lanes(d);
    const Index r = column / size.c / across.kernel;
    const Index s = column / size.c % across.kernel;
    table[v] = {r, s, (r * size.w + s) * size.c + column % size.c,
                v / tile_vectors * x_panel_floats() + v % tile_vectors * lanes(d)};
  }
  for (Index p = 0; p < pixels.size();) {
    const Index line = (pixels.begin + p) / a.y_shape.w;
    const Index top = down.source(line % a.y_shape.h, 0);
    for (Index w = (pixels.begin + p) % a.y_shape.w; w < a.y_shape.w && p < pixels.size();
         ++w, ++p) {
      const Index left = across.source(w, 0);
      const Index corner = ((line / a.y_shape.h * size.h + top) * size.w + left) * size.c;
      const float* x = a.x;
      for (Index v = 0; v < vectors; ++v) {
        const Column at = table[v];
        const bool inside =
            top + at.r >= 0 && top + at.r < size.h && left + at.s >= 0 && left + at.s < size.w;
        hn::Store(inside ? hn::LoadU(d, x + (corner + at.from)) : hn::Zero(d), d,
                  packed + at.to + p * tile_vectors * lanes(d));
      }
    }
  }
}

/// The registers of one tile, nested by row because a vector type may not go in an array.
template <Index vectors, Index rows>
struct Tile {
  using V = hn::Vec<Wide>;

  HWY_INLINE Tile() : first(hn::Zero(Wide())), second(first), third(first) {}

  HWY_INLINE void add(const float* dy, V x0, V x1, V x2) {
    const V factor = hn::Set(Wide(), *dy);
    first = hn::MulAdd(factor, x0, first);
    if constexpr (vectors > 1) second = hn::MulAdd(factor, x1, second);
    if constexpr (vectors > 2) third = hn::MulAdd(factor, x2, third);
    if constexpr (rows > 1) below.add(dy + 1, x0, x1, x2);
  }

  HWY_INLINE void finish(float* dw, Index stride, bool accumulate) const {
    const auto put = [=](V sum, Index v) HWY_ATTR {
      float* to = dw + v * lanes(Wide());
      hn::StoreU(accumulate ? hn::Add(sum, hn::LoadU(Wide(), to)) : sum, Wide(), to);
    };
    put(first, 0);
    if constexpr (vectors > 1) put(second, 1);
    if constexpr (vectors > 2) put(third, 2);
    if constexpr (rows > 1) below.finish(dw + stride, stride, accumulate);
  }

  V first, second, third;
  std::conditional_t<(rows > 1), Tile<vectors, rows - 1>, bool> below{};
};

/// Walks over what the next block will pack, so that memory is read while this block multiplies.
struct ReadAhead {
  const char* next;
  Index step;

  ReadAhead(const float* data, Range floats, Index turns)
      : next(reinterpret_cast<const char*>(data + floats.begin)),
        step(floats.size() * Index{sizeof(float)} / turns) {}

  HWY_INLINE void advance() {
    __builtin_prefetch(next, 0, 2);
    next += step;
  }
};

/// About the floats of x that lie under `pixels` of y.
HWY_INLINE Range x_under(const WeightGradientArgs& a, Range pixels) {
  const auto position = [&](Index p) {
    return p * a.x_shape.rows() / a.y_shape.rows() * a.x_shape.c;
  };
  return {position(pixels.begin), position(pixels.end)};
}

template <Index vectors>
HWY_NOINLINE void multiply_tile(const float* dy, const float* x, Index depth, float* dw,
                                Index stride, bool accumulate, std::array<ReadAhead, 2>& ahead) {
  const Wide d;
  for (Index row = 0; row < tile_rows; ++row) {
    for (Index v = 0; v < vectors; ++v) __builtin_prefetch(dw + row * stride + v * lanes(d), 1, 2);
  }
  Tile<vectors, tile_rows> tile;
  auto [next_dy, next_x] = ahead;
  for (Index p = 0; p < depth; ++p, dy += tile_rows, x += tile_vectors * lanes(d)) {
    next_dy.advance();
    next_x.advance();
    tile.add(dy, hn::Load(d, x), hn::Load(d, x + lanes(d)), hn::Load(d, x + 2 * lanes(d)));
  }
  ahead = {next_dy, next_x};
  tile.finish(dw, stride, accumulate);
}

void weight_gradient(const WeightGradientArgs& a, Range pixels, Range columns) {
  const Index outputs = a.y_shape.c;
  const Index stride = a.window.vertical.kernel * a.window.horizontal.kernel * a.x_shape.c;
  const Index panel_columns = tile_vectors * lanes(Wide());
  constexpr std::array by_width{multiply_tile<1>, multiply_tile<2>, multiply_tile<3>};
  float* packed_dy = a.packing;
  float* packed_x = a.packing + outputs / tile_rows * dy_panel_floats;

  const Index blocks = divide_up(pixels.size(), block_pixels);
  for (Index block = 0; block < blocks; ++block) {
    const Range share = share_of(pixels.size(), block, blocks);
    const Range depth{pixels.begin + share.begin, pixels.begin + share.end};
    pack_dy(a.dy + depth.begin * outputs, outputs, depth.size(), packed_dy);
    const Range next{depth.end, std::min(depth.end + depth.size(), pixels.end)};
    const Index turns =
        outputs / tile_rows * divide_up(columns.size(), panel_columns) * depth.size();
    std::array ahead{ReadAhead(a.dy, {next.begin * outputs, next.end * outputs}, turns),
                     ReadAhead(a.x, x_under(a, next), turns)};
    for (Index first = columns.begin; first < columns.end; first += block_columns) {
      const Index last = std::min(first + block_columns, columns.end);
      pack_x(a, depth, {first, last}, packed_x);
      for (Index k = 0; k < outputs; k += tile_rows) {
        const float* x_panel = packed_x;
        for (Index column = first; column < last; column += panel_columns) {
          by_width[std::min(last - column, panel_columns) / lanes(Wide()) - 1](
              packed_dy + k / tile_rows * dy_panel_floats, x_panel, depth.size(),
              a.dw + k * stride + column, stride, block > 0, ahead);
          x_panel += x_panel_floats();
        }
      }
    }
  }
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace residua::cpu {

HWY_EXPORT(has_wide_x86_vectors);
bool has_wide_x86_vectors() { return HWY_DYNAMIC_DISPATCH(has_wide_x86_vectors)(); }

HWY_EXPORT(weight_gradient_packing_floats);
Index weight_gradient_packing_floats(Index outputs) {
  return HWY_DYNAMIC_DISPATCH(weight_gradient_packing_floats)(outputs);
}

HWY_EXPORT(weight_gradient);
void weight_gradient(const WeightGradientArgs& args, Range pixels, Range columns) {
  HWY_DYNAMIC_DISPATCH(weight_gradient)(args, pixels, columns);
}

}  // namespace residua::cpu
#endif
