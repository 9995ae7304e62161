// Matrix products of 16 or 32 columns, for narrow layers. With their sizes fixed, every address is
// a constant offset and no loop is short. The kernels prefetch what lies beside their operands into
// the L1 cache, because that is the next of Winograd's points.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

/// Takes a product's whole share of a ReadAhead at once, and prefetches `each` lines at every call.
template <Index each>
class Fetcher {
 public:
  HWY_INLINE Fetcher(ReadAhead& ahead, Index work, Index calls)  // NOLINT(*-member-init)
      : end_(lines_.data() +
             ahead.take(work, lines_.data(), std::min(calls * each, std::ssize(lines_)))) {}

  HWY_INLINE void operator()() {
    if (next_ == end_) return;
    unrolled<each>([&](auto i) RESIDUA_LAMBDA { prefetch(next_[i]); });
    next_ += each;
  }

  [[nodiscard]] HWY_INLINE bool has_more_than(Index calls) const {
    return end_ - next_ > calls * each;
  }

 private:
  std::array<Address, 256> lines_;
  const Address* next_ = lines_.data();
  const Address* end_;
};

/// The shape of the sums that stay in registers, for a product of `columns`.
template <Index columns>
struct SmallTile {
  static constexpr Index lane_count = hn::MaxLanes(Wide());
  static constexpr Index vectors = std::min<Index>(columns / lane_count, 2);
  static constexpr Index width = vectors * lane_count;
  static constexpr Index rows = HWY_TARGET <= HWY_AVX3 ? 8 : 6;
  /// A weight gradient has no short loop, and gains from taller tiles.
  static constexpr Index gradient_rows = HWY_TARGET <= HWY_AVX3 ? 16 / vectors : 6;
};

// NOLINTBEGIN(*-c-arrays): a vector type's attributes are lost in a template's argument.
template <Index rows, Index side>
HWY_INLINE void multiply_few_rows(const Product& p, Index first) {
  using Tile = SmallTile<side>;
  constexpr Index vectors = Tile::vectors;
  const Wide d;
  for (Index column = 0; column < side; column += Tile::width) {
    // A packed b has panels of 16 columns with AVX2, which is just a tile's width.
    const float* a = opaque(p.a + first * p.a_row);
    const float* b = opaque(p.b + column * side);
    hn::Vec<Wide> sums[rows][vectors];
    unrolled<side>([&](auto k) RESIDUA_LAMBDA {
      hn::Vec<Wide> of_b[vectors];
      unrolled<vectors>([&](auto v) RESIDUA_LAMBDA {
        of_b[v] = hn::LoadU(d, b + k * Tile::width + v * Tile::lane_count);
      });
      unrolled<rows>([&](auto row) RESIDUA_LAMBDA {
        const auto of_a = hn::Set(d, a[row * p.a_row + k]);
        unrolled<vectors>([&](auto v) RESIDUA_LAMBDA {
          sums[row][v] = k == 0 ? hn::Mul(of_a, of_b[v]) : hn::MulAdd(of_a, of_b[v], sums[row][v]);
        });
      });
    });
    float* c = p.c + first * p.c_row + column;
    unrolled<rows>([&](auto row) RESIDUA_LAMBDA {
      unrolled<vectors>([&](auto v) RESIDUA_LAMBDA {
        hn::StoreU(sums[row][v], d, c + v * Tile::lane_count);
      });
      c = opaque(c + p.c_row);
    });
  }
}

/// Multiplies by a packed square b.
template <Index side>
HWY_NOINLINE void multiply_by_small(const Product& given, ReadAhead& ahead) {
  const Product p = given;
  constexpr Index rows = SmallTile<side>::rows;
  constexpr Index lines = side / column_unit;
  Index tiles = p.rows / rows;
  Fetcher<8> fetch(ahead, p.work(), 2 * tiles);
  Index first = 0;
  for (; tiles > 0; --tiles, first += rows) {
    fetch();
    if (fetch.has_more_than(tiles - 1)) fetch();
    const float* beside = p.a + first * p.a_row + side;
    unrolled<rows * lines>([&](auto i) RESIDUA_LAMBDA {
      __builtin_prefetch(beside + i / lines * p.a_row + i % lines * column_unit);
    });
    multiply_few_rows<rows, side>(p, first);
  }
  for (; first + rows / 2 <= p.rows; first += rows / 2) multiply_few_rows<rows / 2, side>(p, first);
  for (; first < p.rows; ++first) multiply_few_rows<1, side>(p, first);
}

/// Computes `rows` rows of c from `first`, for a transposed a, as in a weight gradient.
template <Index rows, Index columns>
HWY_NOINLINE void multiply_into_small(const Product& given, Index first, ReadAhead& ahead) {
  using Tile = SmallTile<columns>;
  constexpr Index vectors = Tile::vectors;
  const Product p = given;
  const Wide d;
  Fetcher<1> fetch(ahead, rows * columns * p.depth, p.depth * (columns / Tile::width));
  const Index line_beside = first / Tile::gradient_rows % (columns / column_unit) * column_unit;
  for (Index column = 0; column < columns; column += Tile::width) {
    hn::Vec<Wide> sums[rows][vectors];
    const auto place = [&](Index i) RESIDUA_LAMBDA {
      return p.c + (first + i / vectors) * p.c_row + column + i % vectors * Tile::lane_count;
    };
    unrolled<rows * vectors>([&](auto i) RESIDUA_LAMBDA {
      sums[i / vectors][i % vectors] = p.add ? hn::LoadU(d, place(i)) : hn::Zero(d);
    });
    const float* a = p.a + first;
    const float* b = p.b + column;
    for (Index left = p.depth; left > 0; --left, a += p.a_k, b += p.b_k) {
      fetch();
      __builtin_prefetch(a + p.rows);
      __builtin_prefetch(b + columns + line_beside);
      hn::Vec<Wide> of_b[vectors];
      unrolled<vectors>(
          [&](auto v) RESIDUA_LAMBDA { of_b[v] = hn::LoadU(d, b + v * Tile::lane_count); });
      unrolled<rows>([&](auto row) RESIDUA_LAMBDA {
        const auto of_a = hn::Set(d, a[row]);
        unrolled<vectors>(
            [&](auto v) RESIDUA_LAMBDA { sums[row][v] = hn::MulAdd(of_a, of_b[v], sums[row][v]); });
      });
    }
    unrolled<rows * vectors>(
        [&](auto i) RESIDUA_LAMBDA { hn::StoreU(sums[i / vectors][i % vectors], d, place(i)); });
  }
}
// NOLINTEND(*-c-arrays)

template <Index columns>
HWY_INLINE bool multiply_with(const Product& p, ReadAhead& ahead) {
  constexpr Index rows = SmallTile<columns>::gradient_rows;
  if (p.a_row == 1 && p.b_k != 0 && (p.rows == 16 || p.rows == 32)) {
    // With AVX2, 16 rows are 6 + 6 + 4, and 32 are four times 6 and twice 4.
    Index first = 0;
    for (; first < p.rows / 16 * (16 / rows) * rows; first += rows)
      multiply_into_small<rows, columns>(p, first, ahead);
    if constexpr (16 % rows != 0) {
      for (; first < p.rows; first += 16 % rows)
        multiply_into_small<16 % rows, columns>(p, first, ahead);
    }
    return true;
  }
  if (p.a_k != 1 || p.b_k != 0 || p.add || p.depth != columns) return false;
  multiply_by_small<columns>(p, ahead);
  return true;
}

/// Returns false, having done nothing, if no kernel here fits the product.
static bool multiply_if_small(const Product& p, ReadAhead& ahead) {
  return (p.columns == 16 && multiply_with<16>(p, ahead)) ||
         (p.columns == 32 && multiply_with<32>(p, ahead));
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
