// The matrix product's kernel. b is cut into panels of columns, and each panel along K into slabs.
// A slab stays in the L1 cache while all rows of a pass by it. A tile is the few rows of c whose
// sums are held in registers. Prefetches are spread between a tile's multiplications.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

constexpr Index vector_floats = hn::MaxLanes(Wide());
// A tile of sums fills up to three quarters of the registers.
constexpr Index max_vectors = HWY_TARGET > HWY_AVX3 ? 2 : 4;
constexpr Index max_rows = 8;
constexpr Index panel_floats = std::max(max_vectors * vector_floats, column_unit);
constexpr Index max_depth = 8192 / std::max<Index>(panel_floats, 32);

constexpr Index max_c_lines = 24;

constexpr Index rows_for(Index vectors) { return vectors == max_vectors ? 6 : max_rows; }

static Index panel_width() { return panel_floats; }

static bool has_wide_x86_vectors() { return true; }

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
  /// Each tile prefetches `line_count` of these addresses, which must be no more than `depth`.
  const Address* lines;
  Index line_count;
};

// NOLINTBEGIN(*-c-arrays): a vector type's attributes are lost in a template's argument.
template <Index rows, Index vectors>
HWY_INLINE void multiply_tile(const TileArgs& t, Index tile, Index gap) {
  const Wide d;
  hn::Vec<Wide> sums[rows][vectors];
  unrolled<rows * vectors>([&](auto i)
                               RESIDUA_LAMBDA { sums[i / vectors][i % vectors] = hn::Zero(d); });
  const float* a = t.a + tile * rows * t.a_row;
  const float* b = t.b;
  const auto accumulate = [&, a_row = t.a_row, a_k = t.a_k,
                           b_k = t.b_k](Index count) RESIDUA_LAMBDA {
    for (; count > 0; --count, a += a_k, b += b_k) {
      hn::Vec<Wide> of_b[vectors];
      unrolled<vectors>([&](auto v)
                            RESIDUA_LAMBDA { of_b[v] = hn::LoadU(d, b + v * vector_floats); });
      unrolled<rows>([&](auto row) RESIDUA_LAMBDA {
        const auto of_a = hn::Set(d, a[row * a_row]);
        unrolled<vectors>(
            [&](auto v) RESIDUA_LAMBDA { sums[row][v] = hn::MulAdd(of_a, of_b[v], sums[row][v]); });
      });
    }
  };
  const Address* lines = t.lines + tile * t.line_count;
  for (const Address* line = lines; line != lines + t.line_count; ++line) {
    prefetch(*line);
    accumulate(gap);
  }
  accumulate(t.depth - gap * t.line_count);
  const auto place = [c = t.c + tile * rows * t.c_row, c_row = t.c_row](Index i) RESIDUA_LAMBDA {
    return c + i / vectors * c_row + i % vectors * vector_floats;
  };
  if (t.add) {
    unrolled<rows * vectors>([&](auto i) RESIDUA_LAMBDA {
      sums[i / vectors][i % vectors] =
          hn::Add(sums[i / vectors][i % vectors], hn::LoadU(d, place(i)));
    });
  }
  unrolled<rows * vectors>(
      [&](auto i) RESIDUA_LAMBDA { hn::StoreU(sums[i / vectors][i % vectors], d, place(i)); });
}
// NOLINTEND(*-c-arrays)

template <Index rows, Index vectors>
HWY_NOINLINE void multiply_tiles(const TileArgs& t) {
  const Index gap = t.line_count > 0 ? static_cast<std::uint32_t>(t.depth) /
                                           static_cast<std::uint32_t>(t.line_count)
                                     : 0;
  for (Index tile = 0; tile < t.tiles; ++tile) multiply_tile<rows, vectors>(t, tile, gap);
}

using TileKernel = void (*)(const TileArgs&);

/// Returns a kernel for each size of tile, at index (vectors - 1) * max_rows + rows - 1.
template <std::size_t... i>
constexpr std::array<TileKernel, sizeof...(i)> tile_kernels(std::index_sequence<i...> /*all*/) {
  return {multiply_tiles<std::min<Index>(i % max_rows + 1, rows_for(i / max_rows + 1)),
                         i / max_rows + 1>...};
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

/// Each tile prefetches the next tile of c if that is cold, its share of the next slab if b is
/// cold, and then what `ahead` has due.
HWY_INLINE void multiply_slab(const Product& p, const Slab& slab, ReadAhead& ahead) {
  static constexpr auto kernels = tile_kernels(std::make_index_sequence<max_vectors * max_rows>());
  std::array<Address, max_depth> lines;  // NOLINT(*-member-init)
  const Index depth = slab.k.size();
  const Index vectors = std::min(slab.width / vector_floats, max_vectors);
  const Index height = rows_for(vectors);
  const Index row_lines = slab.width / column_unit;
  const Index c_lines = p.c_is_cold && slab.k.begin == 0 ? std::min(height * row_lines, depth) : 0;
  std::array<Address, max_c_lines> c_offsets;  // NOLINT(*-member-init)
  if (c_lines > 0) c_offsets.fill(0);
  for (Index i = 0, row = 0, line = 0; i < c_lines; ++i) {
    c_offsets[i] = (row * p.c_row + line * column_unit) * sizeof(float);
    if (++line == row_lines) {
      line = 0;
      ++row;
    }
  }
  // In a packed b, the next slab follows this one in memory.
  ReadAhead::Run next_b = ReadAhead::run_over(
      slab.b + depth * slab.width, p.b_is_cold ? depth * slab.width * Index{sizeof(float)} : 0);
  const Index b_turns = p.b_is_cold ? divide_up(next_b.turns * height, p.rows) : 0;
  // Tiles of little depth go several to a call, which spreads the call's cost.
  const Index group = p.c_is_cold || p.b_is_cold ? 1 : max_depth / depth;
  TileArgs tile{nullptr, p.a_row,      p.a_k,
                nullptr, slab.b_k,     nullptr,
                p.c_row, depth,        p.add || slab.k.begin > 0,
                1,       lines.data(), 0};
  for (Index row = 0, rows = 0; row < p.rows; row += rows * tile.tiles) {
    rows = std::min(height, p.rows - row);
    tile.tiles = 1;
    while (tile.tiles < group && row + (tile.tiles + 1) * height <= p.rows) ++tile.tiles;
    if (c_lines > 0) {
      const Address next_c = address_of(
          p.c + slab.column + (row + height >= p.rows ? slab.width : (row + height) * p.c_row));
#pragma omp simd
      for (Index i = 0; i < max_c_lines; ++i) lines[i] = next_c + c_offsets[i];
    }
    Index count = c_lines + next_b.take(std::min(b_turns, (depth - c_lines) / ReadAhead::ways),
                                        lines.data() + c_lines);
    count += ahead.take(tile.tiles * rows * slab.width * depth, lines.data() + count,
                        tile.tiles * depth - count);
    tile.line_count = tile.tiles == 1 ? count : divide_up(count, tile.tiles);
    for (; count < tile.tiles * tile.line_count; ++count) lines[count] = lines[0];
    tile.a = p.a + row * p.a_row + slab.k.begin * p.a_k;
    for (Index done = 0; done < slab.width; done += vectors * vector_floats) {
      tile.b = slab.b + done;
      tile.c = p.c + row * p.c_row + slab.column + done;
      kernels[(vectors - 1) * max_rows + rows - 1](tile);
    }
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

HWY_NOINLINE static void multiply_panels(const Product& p, ReadAhead& ahead) {
  HWY_ALIGN std::array<float, max_depth * panel_floats> copy;  // NOLINT(*-member-init)
  const Index slabs = divide_up(p.depth, slab_depth());
  for (Index column = 0; column < p.columns; column += panel_floats) {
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
      multiply_slab(p, slab, ahead);
    }
  }
}

/// Multiplies by a transposed a, as in a weight gradient. It takes a slab's depth and only so many
/// rows at a time that they stay in the L2 cache, copied together, while the panels pass.
HWY_NOINLINE static void multiply_transposed(const Product& p, ReadAhead& ahead) {
  // Both heights of a tile divide this, and it is an odd number of cache lines.
  constexpr Index most_rows = 240;
  HWY_ALIGN std::array<float, most_rows * 128> copy;  // NOLINT(*-member-init)
  const Index slabs = divide_up(p.depth, std::min<Index>(slab_depth(), 128));
  const Index rows = round_up(divide_up(p.rows, divide_up(p.rows, most_rows)), 48);
  for (Index number = 0; number < slabs; ++number) {
    const Range ks = share_of(p.depth, number, slabs);
    for (Index row = 0; row < p.rows; row += rows) {
      Product part = p;
      part.rows = std::min(rows, p.rows - row);
      part.depth = ks.size();
      part.a += ks.begin * p.a_k + row;
      part.b += ks.begin * p.b_k;
      part.c += row * p.c_row;
      part.add = p.add || number > 0;
      if (part.rows >= vector_floats) {
        part.a_k = rows | column_unit;
        part.a = copy_together(part.a, p.a_k, part.depth, part.rows, copy.data(), part.a_k);
      }
      multiply_panels(part, ahead);
    }
  }
}

static void multiply_blocks(const Product& p, ReadAhead& ahead) {
  if (p.a_row == 1 && p.b_k != 0 && p.a_k > 64 && p.columns > 32 &&
      is_scattered(p.a_k, std::min(p.depth, slab_depth()))) {
    multiply_transposed(p, ahead);
  } else {
    multiply_panels(p, ahead);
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
