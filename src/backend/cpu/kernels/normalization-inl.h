// The kernels for batch norm, addition and activations, in both directions. Each takes four pixels
// at a time, which share the loads of the channels' coefficients and the tests for optional
// operands.
#include "backend/cpu/kernels/lanes-inl.h"
#include "backend/cpu/kernels/nonlinearity-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

using op::DxRow;

/// Holds the same vector of channels for `count` consecutive pixels.
template <class S, class D, Index count>
struct Column {
  using V = hn::Vec<D>;

  /// Loads these channels from one row of a per-channel table.
  [[nodiscard]] HWY_INLINE V table(const float* values, Index which) const {
    return load(f32, D(), values, which * channels + c);
  }
  [[nodiscard]] HWY_INLINE V read(const void* tensor, Index i, Index gap = 0) const {
    return load(S(), D(), tensor, (row + i) * (channels + gap) + c);
  }
  [[nodiscard]] HWY_INLINE Index mask_at(Index i) const {
    return (row + i) * ((channels + 7) >> 3);
  }

  template <class Make>
  HWY_INLINE void set(const Make& make) {
    unrolled<count>([&](auto i) RESIDUA_LAMBDA { at[i] = make(i); });
  }

  [[nodiscard]] HWY_INLINE Floats<D, count> floats() const {
    return Floats<D, count>([&](Index i) RESIDUA_LAMBDA { return at[i]; });
  }

  HWY_INLINE void read_mapped(const void* tensor, Affine map = {}, Index gap = 0) {
    set([&](Index i) RESIDUA_LAMBDA { return read(tensor, i, gap); });
    if (map.scale == nullptr && map.shift == nullptr) return;
    const V scale = map.scale == nullptr ? hn::Set(D(), 1) : table(map.scale, 0);
    const V shift = map.shift == nullptr ? hn::Zero(D()) : table(map.shift, 0);
    set([&](Index i) RESIDUA_LAMBDA { return hn::MulAdd(at[i], scale, shift); });
  }

  HWY_INLINE void keep_where(const std::uint8_t* mask) {
    if (mask == nullptr) return;
    set([&](Index i) RESIDUA_LAMBDA {
      return hn::IfThenElseZero(load_mask(D(), mask + mask_at(i), c), at[i]);
    });
  }

  HWY_INLINE void write(void* tensor, Index gap) const {
    unrolled<count>([&](auto i) RESIDUA_LAMBDA {
      store(S(), D(), at[i], tensor, (row + i) * (channels + gap) + c);
    });
  }

  /// Adds the values to the first row of `sums`, and their products with `factor` to the second.
  template <class Factor>
  HWY_INLINE void add_to(float* sums, const Factor& factor) const {
    V plain = at[0];
    V products = hn::Mul(at[0], factor(0));
    unrolled<count, 1>([&](auto i) RESIDUA_LAMBDA {
      plain = hn::Add(plain, at[i]);
      products = hn::MulAdd(at[i], factor(i), products);
    });
    store(f32, D(), hn::Add(plain, table(sums, 0)), sums, c);
    store(f32, D(), hn::Add(products, table(sums, 1)), sums, channels + c);
  }

  Index channels, row, c;
  V at[count];  // NOLINT(*-c-arrays): a vector type's attributes are lost in a template's argument.
};

template <bool has_narrow_cases, class Body>
HWY_INLINE void for_each_column(DType type, Range rows, Index channels, const Body& body) {
  Index row = rows.begin;
  const auto groups_of = [&](auto storage, auto count, Index width) RESIDUA_LAMBDA {
    for (; row + count <= rows.end; row += count) {
      for_lanes({0, width}, [&](auto d, Index c) RESIDUA_LAMBDA {
        body(d, Column<decltype(storage), decltype(d), count>{width, row, c, {}});
      });
    }
  };
  // With so few channels, the addresses would cost more than the arithmetic unless they are fixed.
  constexpr std::integral_constant<Index, 4> four;
  if constexpr (has_narrow_cases) {
    if (type == DType::f32 && channels == 16) groups_of(f32, four, 16);
    if (type == DType::f32 && channels == 32) groups_of(f32, four, 32);
  }
  with_storage(type, [&](auto storage) RESIDUA_LAMBDA {
    groups_of(storage, four, channels);
    groups_of(storage, std::integral_constant<Index, 1>(), channels);
  });
}

/// Does as for_each_column(), and moves the fp32 sums into the fp64 ones before they grow inexact.
template <bool has_narrow_cases, class Body>
HWY_INLINE void sum_columns(DType type, Range rows, Index channels, PartialSums sums,
                            const Body& body) {
  constexpr Index rows_per_flush = 256;
  const Index count = sums.totals == nullptr ? 0 : 2 * channels;
  for (Index first = rows.begin; first < rows.end; first += rows_per_flush) {
    std::fill_n(sums.recent, count, 0.0F);
    for_each_column<has_narrow_cases>(type, {first, std::min(first + rows_per_flush, rows.end)},
                                      channels, body);
#pragma omp simd
    for (Index i = 0; i < count; ++i) sums.totals[i] += sums.recent[i];
  }
}

// The arguments come by value, because a store through a byte pointer could otherwise alias them.
static void channel_moments(MomentsArgs a, Range rows, PartialSums sums) {
  sum_columns<true>(a.type, rows, a.channels, sums, [&](auto /*d*/, auto x) RESIDUA_LAMBDA {
    const auto pivot = x.table(a.pivot, 0);
    x.set([&](Index i) RESIDUA_LAMBDA { return hn::Sub(x.read(a.x, i, a.x_gap), pivot); });
    x.add_to(sums.recent, [&](Index i) RESIDUA_LAMBDA { return x.at[i]; });
  });
}

template <bool by_formula>
HWY_NOINLINE void activate_columns(ActivateArgs a, Range rows) {
  for_each_column<!by_formula>(
      a.type, rows, a.channels, [&]([[maybe_unused]] auto d, auto y) RESIDUA_LAMBDA {
        y.read_mapped(a.x, a.of_x, a.x_gap);
        if (a.residual != nullptr) {
          auto residual = y;
          residual.read_mapped(a.residual, a.of_residual);
          y.set([&](Index i) RESIDUA_LAMBDA { return hn::Add(y.at[i], residual.at[i]); });
        }
        if constexpr (by_formula) {
          const auto values = value_of(a.function, y.floats());
          y.set([&](Index i) RESIDUA_LAMBDA { return values.v[i]; });
        } else {
          if (a.mask != nullptr) {
            y.set([&](Index i) RESIDUA_LAMBDA {
              store_mask(d, hn::Gt(y.at[i], hn::Zero(d)), a.mask + y.mask_at(i), y.c);
              return y.at[i];
            });
          }
          if (a.function == Nonlinearity::relu) {
            const auto values = rectified(y.floats());
            y.set([&](Index i) RESIDUA_LAMBDA { return values.v[i]; });
          }
        }
        y.write(a.y, a.y_gap);
      });
}

static void activate(const ActivateArgs& a, Range rows) {
  (slope_needs_input(a.function) ? activate_columns<true> : activate_columns<false>)(a, rows);
}

template <bool by_formula>
HWY_NOINLINE void gate_columns(GateArgs a, Range rows, PartialSums sums) {
  sum_columns<!by_formula>(a.type, rows, a.channels, sums, [&](auto d, auto g) RESIDUA_LAMBDA {
    g.read_mapped(a.dy);
    if (a.other_dy != nullptr)
      g.set([&](Index i) RESIDUA_LAMBDA { return hn::Add(g.at[i], g.read(a.other_dy, i)); });
    if constexpr (by_formula) {
      auto input = g;
      input.read_mapped(a.x, a.of_x, a.x_gap);
      const auto slopes = slope_of(a.function, input.floats());
      g.set([&](Index i) RESIDUA_LAMBDA { return hn::Mul(g.at[i], slopes.v[i]); });
    } else {
      g.keep_where(a.mask);
    }
    if (a.gated != nullptr) g.write(a.gated, 0);
    if (sums.totals == nullptr) return;
    const auto mean = a.mean == nullptr ? hn::Zero(d) : g.table(a.mean, 0);
    g.add_to(sums.recent, [&](Index i) RESIDUA_LAMBDA {
      return a.x == nullptr ? mean : hn::Sub(g.read(a.x, i, a.x_gap), mean);
    });
  });
}

static void gate_gradient(const GateArgs& a, Range rows, PartialSums sums) {
  (slope_needs_input(a.function) ? gate_columns<true> : gate_columns<false>)(a, rows, sums);
}

static void norm_data_gradient(NormGradientArgs a, Range rows) {
  for_each_column<true>(a.type, rows, a.channels, [&](auto /*d*/, auto g) RESIDUA_LAMBDA {
    g.read_mapped(a.dy);
    g.keep_where(a.mask);
    const auto mean = g.table(a.coefficients, DxRow::mean);
    const auto of_centered = g.table(a.coefficients, DxRow::of_centered);
    const auto constant = g.table(a.coefficients, DxRow::constant);
    const auto of_gradient = g.table(a.coefficients, DxRow::of_gradient);
    g.set([&](Index i) RESIDUA_LAMBDA {
      const auto rest = hn::MulAdd(of_centered, hn::Sub(g.read(a.x, i, a.x_gap), mean), constant);
      return hn::MulAdd(of_gradient, g.at[i], rest);
    });
    g.write(a.dx, a.dx_gap);
  });
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
