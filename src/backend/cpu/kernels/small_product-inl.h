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

// NOLINTBEGIN(*-c-arrays): a vector type's attributes are lost in a template's argument.
/// Multiplies by a packed b of `size` rows and columns.
template <Index rows, Index size>
HWY_INLINE void multiply_few_rows(const Product& p, const float* a, float* c) {
  const Wide d;
  constexpr Index width = std::min(size, panel_floats);
  constexpr Index vectors = width / vector_floats;
  for (Index column = 0; column < size; column += width) {
    hn::Vec<Wide> sums[rows][vectors];
    unrolled<size>([&](auto k) RESIDUA_LAMBDA {
      unrolled<vectors>([&](auto v) RESIDUA_LAMBDA {
        const auto b = hn::LoadU(d, p.b + column * size + (k * vectors + v) * vector_floats);
        unrolled<rows>([&](auto row) RESIDUA_LAMBDA {
          const auto of_a = hn::Set(d, a[row * p.a_row + k]);
          sums[row][v] = k == 0 ? hn::Mul(of_a, b) : hn::MulAdd(of_a, b, sums[row][v]);
        });
      });
    });
    unrolled<rows * vectors>([&](auto i) RESIDUA_LAMBDA {
      hn::StoreU(sums[i / vectors][i % vectors], d,
                 c + column + i / vectors * p.c_row + i % vectors * vector_floats);
    });
    // The compiler would otherwise keep all of a for the next tile, in registers that it lacks.
    if constexpr (width < size) a = opaque(a);
  }
}

template <Index size>
HWY_NOINLINE void multiply_by_small(const Product& given, ReadAhead& ahead) {
  Product p = given;
  constexpr Index rows = vector_floats / 2;
  constexpr Index lines = size / column_unit;
  Fetcher<rows> fetch(ahead, p.work(), 2 * (p.rows / rows));
  for (; p.rows >= rows; p.rows -= rows, p.a += rows * p.a_row, p.c += rows * p.c_row) {
    fetch();
    if (fetch.has_more_than(p.rows / rows - 1)) fetch();
    unrolled<rows * lines>([&](auto i) RESIDUA_LAMBDA {
      __builtin_prefetch(p.a + i / lines * p.a_row + (lines + i % lines) * column_unit);
    });
    multiply_few_rows<rows, size>(p, p.a, p.c);
  }
  for (; p.rows > 0; --p.rows, p.a += p.a_row, p.c += p.c_row)
    multiply_few_rows<1, size>(p, p.a, p.c);
}

/// Computes `rows` rows of c from `first`, for a transposed a, as in a weight gradient.
template <Index rows, Index vectors>
HWY_NOINLINE void multiply_into_small(const Product& given, Index first, ReadAhead& ahead) {
  Product p = given;
  const Wide d;
  Fetcher<1> fetch(ahead, rows * p.columns * p.depth, p.depth);
  hn::Vec<Wide> sums[rows][vectors];
  const auto place = [&](Index i) RESIDUA_LAMBDA {
    return p.c + (first + i / vectors) * p.c_row + i % vectors * column_unit;
  };
  unrolled<rows * vectors>([&](auto i) RESIDUA_LAMBDA {
    sums[i / vectors][i % vectors] = p.add ? hn::LoadU(d, place(i)) : hn::Zero(d);
  });
  for (p.a += first; p.depth > 0; --p.depth, p.a += p.a_k, p.b += p.b_k) {
    fetch();
    __builtin_prefetch(p.a + p.rows);
    __builtin_prefetch(p.b + p.columns + first / rows % vectors * column_unit);
    unrolled<vectors>([&](auto v) RESIDUA_LAMBDA {
      const auto b = hn::LoadU(d, p.b + v * column_unit);
      unrolled<rows>([&](auto row) RESIDUA_LAMBDA {
        sums[row][v] = hn::MulAdd(hn::Set(d, p.a[row]), b, sums[row][v]);
      });
    });
  }
  unrolled<rows * vectors>(
      [&](auto i) RESIDUA_LAMBDA { hn::StoreU(sums[i / vectors][i % vectors], d, place(i)); });
}
// NOLINTEND(*-c-arrays)

template <Index columns>
HWY_INLINE bool multiply_with(const Product& p, ReadAhead& ahead) {
  // With AVX2's 16 registers, the general kernel makes a weight gradient faster.
  if constexpr (vector_floats == column_unit) {
    constexpr Index vectors = columns / vector_floats;
    constexpr Index rows = 16 / vectors;
    if (p.a_row == 1 && p.b_k != 0 && p.rows % rows == 0 && p.rows <= 32) {
      for (Index first = 0; first < p.rows; first += rows)
        multiply_into_small<rows, vectors>(p, first, ahead);
      return true;
    }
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
