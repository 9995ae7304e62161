// The kernels for batch norm, addition and ReLU, in both directions. Each takes four pixels at a
// time, which share the loads of the channels' coefficients and the tests for optional operands.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

using op::DxRow;
using op::NormRow;

/// Holds the same vector of channels for `count` consecutive pixels.
template <class S, class D, Index count>
struct Column {
  using V = hn::Vec<D>;

  /// Loads these channels from one row of a per-channel table.
  [[nodiscard]] HWY_INLINE V table(const float* values, Index which) const {
    return load(f32, D(), values, which * channels + c);
  }
  [[nodiscard]] HWY_INLINE V read(const void* tensor, Index i) const {
    return load(S(), D(), tensor, (row + i) * channels + c);
  }
  [[nodiscard]] HWY_INLINE Index mask_at(Index i) const {
    return (row + i) * ((channels + 7) >> 3);
  }

  template <class Make>
  HWY_INLINE void set(const Make& make) {
    unrolled<count>([&](auto i) RESIDUA_LAMBDA { at[i] = make(i); });
  }

  HWY_INLINE void read_normalized(const void* tensor, const float* norm) {
    set([&](Index i) RESIDUA_LAMBDA { return read(tensor, i); });
    if (norm == nullptr) return;
    const V scale = table(norm, NormRow::scale);
    const V shift = table(norm, NormRow::shift);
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

template <class Body>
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
  if (type == DType::f32 && channels == 16) groups_of(f32, four, 16);
  if (type == DType::f32 && channels == 32) groups_of(f32, four, 32);
  with_storage(type, [&](auto storage) RESIDUA_LAMBDA {
    groups_of(storage, four, channels);
    groups_of(storage, std::integral_constant<Index, 1>(), channels);
  });
}

/// Does as for_each_column(), and moves the fp32 sums into the fp64 ones before they grow inexact.
template <class Body>
HWY_INLINE void sum_columns(DType type, Range rows, Index channels, PartialSums sums,
                            const Body& body) {
  constexpr Index rows_per_flush = 256;
  for (Index first = rows.begin; first < rows.end; first += rows_per_flush) {
    std::fill_n(sums.recent, 2 * channels, 0.0F);
    for_each_column(type, {first, std::min(first + rows_per_flush, rows.end)}, channels, body);
#pragma omp simd
    for (Index i = 0; i < 2 * channels; ++i) sums.totals[i] += sums.recent[i];
  }
}

// The arguments come by value, because a store through a byte pointer could otherwise alias them.
static void channel_moments(MomentsArgs a, Range rows, PartialSums sums) {
  sum_columns(a.type, rows, a.channels, sums, [&](auto /*d*/, auto x) RESIDUA_LAMBDA {
    const auto pivot = x.table(a.pivot, 0);
    x.set([&](Index i) RESIDUA_LAMBDA { return hn::Sub(x.read(a.x, i), pivot); });
    x.add_to(sums.recent, [&](Index i) RESIDUA_LAMBDA { return x.at[i]; });
  });
}

static void activate(ActivateArgs a, Range rows) {
  for_each_column(a.type, rows, a.channels, [&](auto d, auto y) RESIDUA_LAMBDA {
    y.read_normalized(a.x, a.norm);
    if (a.residual != nullptr) {
      auto residual = y;
      residual.read_normalized(a.residual, a.residual_norm);
      y.set([&](Index i) RESIDUA_LAMBDA { return hn::Add(y.at[i], residual.at[i]); });
    }
    if (a.mask != nullptr) {
      y.set([&](Index i) RESIDUA_LAMBDA {
        store_mask(d, hn::Gt(y.at[i], hn::Zero(d)), a.mask + y.mask_at(i), y.c);
        return y.at[i];
      });
    }
    if (a.relu) {
      y.set([&](Index i) RESIDUA_LAMBDA {
        return hn::IfThenZeroElse(hn::Lt(y.at[i], hn::Zero(d)), y.at[i]);
      });
    }
    y.write(a.y, a.gap);
  });
}

static void gate_gradient(GateArgs a, Range rows, PartialSums sums) {
  sum_columns(a.type, rows, a.channels, sums, [&](auto /*d*/, auto g) RESIDUA_LAMBDA {
    g.read_normalized(a.dy, nullptr);
    if (a.other_dy != nullptr)
      g.set([&](Index i) RESIDUA_LAMBDA { return hn::Add(g.at[i], g.read(a.other_dy, i)); });
    g.keep_where(a.mask);
    if (a.gated != nullptr) g.write(a.gated, 0);
    if (a.x == nullptr) return;
    const auto mean = g.table(a.norm, NormRow::mean);
    g.add_to(sums.recent, [&](Index i) RESIDUA_LAMBDA { return hn::Sub(g.read(a.x, i), mean); });
  });
}

static void norm_data_gradient(NormGradientArgs a, Range rows) {
  for_each_column(a.type, rows, a.channels, [&](auto /*d*/, auto g) RESIDUA_LAMBDA {
    g.read_normalized(a.dy, nullptr);
    g.keep_where(a.mask);
    const auto mean = g.table(a.coefficients, DxRow::mean);
    const auto of_centered = g.table(a.coefficients, DxRow::of_centered);
    const auto constant = g.table(a.coefficients, DxRow::constant);
    const auto of_gradient = g.table(a.coefficients, DxRow::of_gradient);
    g.set([&](Index i) RESIDUA_LAMBDA {
      const auto rest = hn::MulAdd(of_centered, hn::Sub(g.read(a.x, i), mean), constant);
      return hn::MulAdd(of_gradient, g.at[i], rest);
    });
    g.write(a.dx, a.gap);
  });
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
