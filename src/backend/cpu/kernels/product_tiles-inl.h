// The matrix product's kernel. b is cut into panels of columns, and each panel along K into slabs.
// A slab stays in the L1 cache while all rows of a pass by it. A tile is the few rows of c whose
// sums are held in registers. Prefetches are spread between a tile's multiplications.
//
// `Arithmetic` supplies `multiply_add(a, b, sum)` on vectors of four-byte words.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

constexpr Index vector_floats = hn::MaxLanes(Wide());
// A tile of sums fills up to three quarters of the registers.
constexpr Index max_vectors = HWY_TARGET > HWY_AVX3 ? 2 : 4;
constexpr Index max_rows = 8;
constexpr Index panel_floats = std::max(max_vectors * vector_floats, column_unit);
constexpr Index max_depth = 8192 / std::max<Index>(panel_floats, 32);

constexpr Index rows_for(Index vectors) { return vectors == max_vectors ? tile_rows : max_rows; }

struct TileArgs {
  const float* a;
  Index a_row, a_k;
  const float* b;
  Index b_k;
  float* c;
  Index c_row, depth;
  bool add;
  /// One call computes this many tiles, one below the other.
  Index tiles;
  /// Each tile first prefetches the next tile of c, and the last one this.
  const float* c_after;
  /// Each tile then prefetches `line_count` of these addresses.
  const Address* lines;
  Index line_count;
  /// So many steps along K follow the prefetching of each row of c, and of each of those lines.
  Index c_gap, gap;
};

// NOLINTBEGIN(*-c-arrays): a vector type's attributes are lost in a template's argument.
template <class Arithmetic, Index rows, Index vectors>
HWY_INLINE void multiply_tile(const TileArgs& t, const float* a, float* c, const float* next_c,
                              const Address* lines) {
  const Wide d;
  hn::Vec<Wide> sums[rows][vectors];
  unrolled<rows * vectors>([&](auto i)
                               RESIDUA_LAMBDA { sums[i / vectors][i % vectors] = hn::Zero(d); });
  const float* b = t.b;
  Index left = t.depth;
  const auto accumulate = [&, a_row = t.a_row, a_k = t.a_k,
                           b_k = t.b_k](Index count) RESIDUA_LAMBDA {
    left -= count;
    for (; count > 0; --count, a = opaque(a + a_k), b = opaque(b + b_k)) {
      hn::Vec<Wide> of_b[vectors];
      unrolled<vectors>([&](auto v)
                            RESIDUA_LAMBDA { of_b[v] = hn::LoadU(d, b + v * vector_floats); });
      unrolled<rows>([&](auto row) RESIDUA_LAMBDA {
        const auto of_a = hn::Set(d, a[row * a_row]);
        unrolled<vectors>([&](auto v) RESIDUA_LAMBDA {
          sums[row][v] = Arithmetic::multiply_add(of_a, of_b[v], sums[row][v]);
        });
      });
    }
  };
  constexpr Index row_lines = divide_up(vectors * vector_floats, column_unit);
  for (Index row = opaque(rows); row > 0; row = opaque(row - 1)) {
    unrolled<row_lines>(
        [&](auto line) RESIDUA_LAMBDA { __builtin_prefetch(next_c + line * column_unit, 0, 3); });
    next_c += t.c_row;
    accumulate(t.c_gap);
  }
  for (const Address* end = lines + t.line_count; lines != end; ++lines) {
    prefetch(*lines);
    accumulate(t.gap);
  }
  accumulate(left);
  const auto for_each_sum = [&, c_row = t.c_row](const auto& body) RESIDUA_LAMBDA {
    float* place = c;
    unrolled<rows>([&](auto row) RESIDUA_LAMBDA {
      unrolled<vectors>([&](auto v)
                            RESIDUA_LAMBDA { body(sums[row][v], place + v * vector_floats); });
      place = opaque(place + c_row);
    });
  };
  if (t.add) {
    for_each_sum([&](auto sum, float* place)
                     RESIDUA_LAMBDA { hn::StoreU(hn::Add(sum, hn::LoadU(d, place)), d, place); });
  } else {
    for_each_sum([&](auto sum, float* place) RESIDUA_LAMBDA { hn::StoreU(sum, d, place); });
  }
}
// NOLINTEND(*-c-arrays)

template <class Arithmetic, Index rows, Index vectors>
HWY_NOINLINE void multiply_tiles(const TileArgs& t) {
  const float* a = t.a;
  float* c = t.c;
  const Address* lines = t.lines;
  for (Index left = t.tiles; left > 0; --left) {
    float* below = c + rows * t.c_row;
    multiply_tile<Arithmetic, rows, vectors>(t, a, c, left == 1 ? t.c_after : below, lines);
    a += rows * t.a_row;
    c = below;
    lines += t.line_count;
  }
}

using TileKernel = void (*)(const TileArgs&);

/// Returns a kernel for each size of tile, at index (vectors - 1) * max_rows + rows - 1.
template <class Arithmetic, std::size_t... i>
constexpr std::array<TileKernel, sizeof...(i)> tile_kernels(std::index_sequence<i...> /*all*/) {
  return {multiply_tiles<Arithmetic, std::min<Index>(i % max_rows + 1, rows_for(i / max_rows + 1)),
                         i / max_rows + 1>...};
}

/// Divides small numbers, which is much quicker in 32 bits.
inline Index quotient(Index value, Index divisor) {
  return static_cast<std::uint32_t>(value) / static_cast<std::uint32_t>(divisor);
}

/// The rows `k` of one panel of b.
struct Slab {
  Range k;
  Index column, width;
  const float* b;
  Index b_k;
};

/// Copies `rows` of `count` floats, which must fill a vector, and returns where they now lie.
HWY_INLINE const float* copy_together(const float* from, Index from_stride, Index rows, Index count,
                                      float* to, Index to_stride) {
  const Wide d;
  for (Index row = 0; row < rows; ++row, from += from_stride) {
    float* line = to + row * to_stride;
    for (Index i = 0; i < count - vector_floats; i += vector_floats)
      hn::StoreU(hn::LoadU(d, from + i), d, line + i);
    hn::StoreU(hn::LoadU(d, from + count - vector_floats), d, line + count - vector_floats);
  }
  return to;
}

/// Each tile prefetches the next tile of c, its share of the next slab if b is
/// cold, and what `ahead` has due. Several tiles go to one call, since nothing is multiplied while
/// the addresses are worked out.
template <class Arithmetic>
HWY_INLINE void multiply_slab(const Product& p, const Slab& slab, ReadAhead& ahead) {
  static constexpr auto kernels =
      tile_kernels<Arithmetic>(std::make_index_sequence<max_vectors * max_rows>());
  constexpr Index most_tiles = 8;
  constexpr Index most_lines = 1024;
  std::array<Address, most_lines + most_tiles> lines;  // NOLINT(*-member-init)
  const Index depth = slab.k.size();
  const Index vectors = slab.width / vector_floats;
  const Index height = rows_for(vectors);
  const Index c_lines = height * slab.width / column_unit;
  // In a packed b, the next slab follows this one in memory.
  ReadAhead::Run next_b = ReadAhead::run_over(
      slab.b + depth * slab.width, p.b_is_cold ? depth * slab.width * Index{sizeof(float)} : 0);
  const Index b_turns = quotient(next_b.turns * height, p.rows) + 1;
  TileArgs t{.a = p.a + slab.k.begin * p.a_k,
             .a_row = p.a_row,
             .a_k = p.a_k,
             .b = slab.b,
             .b_k = slab.b_k,
             .c = p.c + slab.column,
             .c_row = p.c_row,
             .depth = depth,
             .add = p.add || slab.k.begin > 0,
             .tiles = 1,
             .c_after = nullptr,
             .lines = lines.data(),
             .line_count = 0,
             .c_gap = 0,
             .gap = 0};
  for (Index left = p.rows, rows = 0; left > 0; left -= rows) {
    // A tile of very few rows waits for its own sums, so the last two tiles share their rows
    // evenly.
    const Index whole_tiles = quotient(left, height);
    const bool evens_out = left > whole_tiles * height && whole_tiles > 0;
    t.tiles = std::clamp<Index>(whole_tiles - (evens_out ? 1 : 0), 1, most_tiles);
    rows = evens_out && whole_tiles == 1 ? left / 2 : std::min(t.tiles * height, left);
    const Index room = std::min(t.tiles * depth, most_lines);
    Index count = next_b.take(std::min(b_turns * t.tiles, room / ReadAhead::ways), lines.data());
    count += ahead.take(rows * slab.width * depth, lines.data() + count, room - count);
    t.line_count = quotient(count + t.tiles - 1, t.tiles);
    for (; count < t.tiles * t.line_count; ++count) lines[count] = lines[0];
    // Where the lines outnumber the steps, those of c go in one burst.
    const Index gap = quotient(depth, c_lines + t.line_count);
    t.c_gap = gap * slab.width / column_unit;
    t.gap = std::max<Index>(gap, 1);
    float* below = t.c + rows * p.c_row;
    t.c_after = rows < left ? below : p.c + slab.column + slab.width;
    kernels[(vectors - 1) * max_rows + std::min(rows, height) - 1](t);
    t.a += rows * p.a_row;
    t.c = below;
  }
}

/// Tells whether a tile would be slow to walk down `depth` rows that lie `stride` apart. Rows that
/// are a power of two apart share a few cache sets, and rows on many pages miss the TLB.
constexpr bool is_scattered(Index stride, Index depth) {
  constexpr Index page_floats = 1024;
  constexpr Index most_pages = 40;
  return stride % 32 == 0 || std::min(stride, page_floats) * depth > most_pages * page_floats;
}

/// Returns the depth of a slab, which takes up to two thirds of the L1 cache.
inline Index slab_depth() {
  static const Index depth = std::clamp<Index>(
      l1_cache_bytes() * 2 / 3 / (panel_floats * Index{sizeof(float)}), 32, max_depth);
  return depth;
}

template <class Arithmetic>
HWY_NOINLINE void multiply_panels(const Product& p, ReadAhead& ahead, Index first_column = 0) {
  HWY_ALIGN std::array<float, max_depth * panel_floats> copy;  // NOLINT(*-member-init)
  const Index slabs = divide_up(p.depth, slab_depth());
  for (Index column = first_column; column < p.columns; column += panel_floats) {
    const Index width = std::min(panel_floats, p.columns - column);
    for (Index number = 0; number < slabs; ++number) {
      const Range ks = slabs == 1 ? Range{0, p.depth} : share_of(p.depth, number, slabs);
      Slab slab{ks, column, width, p.b + column * p.depth + ks.begin * width, width};
      if (p.b_k != 0) {
        slab.b = p.b + ks.begin * p.b_k + column;
        slab.b_k = p.b_k;
      }
      if (slab.b_k > width && is_scattered(slab.b_k, ks.size())) {
        slab.b = copy_together(slab.b, slab.b_k, ks.size(), width, copy.data(), width);
        slab.b_k = width;
      }
      multiply_slab<Arithmetic>(p, slab, ahead);
    }
  }
}

/// Cuts a product with a transposed a, as in a weight gradient, into pieces whose part of a can be
/// copied together and stay in the L2 cache while the panels pass.
struct TransposedPieces {
  /// Both heights of a tile divide this, and it is an odd number of cache lines.
  static constexpr Index most_rows = 240;
  static constexpr Index most_depth = 128;

  /// Calls `body(rows, ks, stride)` for each piece. `stride` suits the copy's rows.
  template <class Body>
  static HWY_INLINE void for_each(Index all_rows, Index depth, const Body& body) {
    const Index slabs = divide_up(depth, std::min(slab_depth(), most_depth));
    const Index rows = round_up(divide_up(all_rows, divide_up(all_rows, most_rows)), 48);
    for (Index number = 0; number < slabs; ++number) {
      for (Index row = 0; row < all_rows; row += rows) {
        body(Range{row, std::min(row + rows, all_rows)}, share_of(depth, number, slabs),
             rows | column_unit);
      }
    }
  }

  using Copy = std::array<float, most_rows * most_depth>;
};

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
