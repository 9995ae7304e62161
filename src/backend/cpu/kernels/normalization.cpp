// Batch norm, addition and ReLU, in both directions. Memory binds these, so each is one
// sequential pass, and the tests for optional operands cost nothing that can be measured.
#include <algorithm>

#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/normalization.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

using op::NormRow;
using op::SlopeRow;

/// Calls `add_row` for each row, moving the fp32 sums into the fp64 ones before they grow inexact.
template <class AddRow>
HWY_INLINE void sum_rows(Range rows, Index channels, PartialSums sums, const AddRow& add_row) {
  constexpr Index rows_per_flush = 64;
  for (Index first = rows.begin; first < rows.end; first += rows_per_flush) {
    std::fill_n(sums.recent, 2 * channels, 0.0F);
    for (Index row = first; row < std::min(first + rows_per_flush, rows.end); ++row) add_row(row);
#pragma omp simd
    for (Index i = 0; i < 2 * channels; ++i) sums.totals[i] += sums.recent[i];
  }
}

/// Adds `value` to the first row of sums and `value * factor` to the second.
template <class D>
HWY_INLINE void accumulate(D d, hn::Vec<D> value, hn::Vec<D> factor, float* sums, Index channels,
                           Index c) {
  store(f32, d, hn::Add(value, load(f32, d, sums, c)), sums, c);
  store(f32, d, hn::MulAdd(value, factor, load(f32, d, sums, channels + c)), sums, channels + c);
}

template <class D>
HWY_INLINE hn::Vec<D> normalize(D d, hn::Vec<D> x, const float* norm, Index channels, Index c) {
  if (norm == nullptr) return x;
  return hn::MulAdd(x, load(f32, d, norm, NormRow::scale * channels + c),
                    load(f32, d, norm, NormRow::shift * channels + c));
}

// Arguments come by value: a store through a byte pointer could otherwise alias them.
void channel_moments(MomentsArgs a, Range rows, PartialSums sums) {
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    sum_rows(rows, a.channels, sums, [=](Index row) HWY_ATTR {
      for_lanes({0, a.channels}, [=](auto d, Index c) HWY_ATTR {
        const auto x =
            hn::Sub(load(storage, d, a.x, row * a.channels + c), load(f32, d, a.pivot, c));
        accumulate(d, x, x, sums.recent, a.channels, c);
      });
    });
  });
}

void activate(ActivateArgs a, Range rows) {
  const Index mask_bytes = divide_up(a.channels, 8);
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index row = rows.begin; row < rows.end; ++row) {
      for_lanes({0, a.channels}, [=](auto d, Index c) HWY_ATTR {
        const Index i = row * a.channels + c;
        auto y = normalize(d, load(storage, d, a.x, i), a.norm, a.channels, c);
        if (a.residual != nullptr) {
          const auto residual = load(storage, d, a.residual, i);
          y = hn::Add(y, normalize(d, residual, a.residual_norm, a.channels, c));
        }
        if (a.mask != nullptr) store_mask(d, hn::Gt(y, hn::Zero(d)), a.mask + row * mask_bytes, c);
        if (a.relu) y = hn::IfThenZeroElse(hn::Lt(y, hn::Zero(d)), y);
        store(storage, d, y, a.y, i + row * a.gap);
      });
    }
  });
}

void gate_gradient(GateArgs a, Range rows, PartialSums sums) {
  const Index mask_bytes = divide_up(a.channels, 8);
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    sum_rows(rows, a.channels, sums, [=](Index row) HWY_ATTR {
      for_lanes({0, a.channels}, [=](auto d, Index c) HWY_ATTR {
        const Index i = row * a.channels + c;
        auto g = load(storage, d, a.dy, i);
        if (a.other_dy != nullptr) g = hn::Add(g, load(storage, d, a.other_dy, i));
        if (a.mask != nullptr)
          g = hn::IfThenElseZero(load_mask(d, a.mask + row * mask_bytes, c), g);
        if (a.gated != nullptr) store(storage, d, g, a.gated, i);
        if (a.x == nullptr) return;
        const auto mean = load(f32, d, a.norm, NormRow::mean * a.channels + c);
        accumulate(d, g, hn::Sub(load(storage, d, a.x, i), mean), sums.recent, a.channels, c);
      });
    });
  });
}

void norm_data_gradient(NormGradientArgs a, Range rows) {
  const Index mask_bytes = divide_up(a.channels, 8);
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index row = rows.begin; row < rows.end; ++row) {
      for_lanes({0, a.channels}, [=](auto d, Index c) HWY_ATTR {
        const auto slope = [=](Index which)
                               HWY_ATTR { return load(f32, d, a.slopes, which * a.channels + c); };
        const Index i = row * a.channels + c;
        auto g = load(storage, d, a.dy, i);
        if (a.mask != nullptr)
          g = hn::IfThenElseZero(load_mask(d, a.mask + row * mask_bytes, c), g);
        const auto centered = hn::Sub(load(storage, d, a.x, i), slope(SlopeRow::mean));
        const auto rest =
            hn::MulAdd(slope(SlopeRow::of_centered), centered, slope(SlopeRow::constant));
        store(storage, d, hn::MulAdd(slope(SlopeRow::of_gradient), g, rest), a.dx, i + row * a.gap);
      });
    }
  });
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace residua::cpu {

HWY_EXPORT(channel_moments);
void channel_moments(const MomentsArgs& args, Range rows, PartialSums sums) {
  HWY_DYNAMIC_DISPATCH(channel_moments)(args, rows, sums);
}

HWY_EXPORT(activate);
void activate(const ActivateArgs& args, Range rows) { HWY_DYNAMIC_DISPATCH(activate)(args, rows); }

HWY_EXPORT(gate_gradient);
void gate_gradient(const GateArgs& args, Range rows, PartialSums sums) {
  HWY_DYNAMIC_DISPATCH(gate_gradient)(args, rows, sums);
}

HWY_EXPORT(norm_data_gradient);
void norm_data_gradient(const NormGradientArgs& args, Range rows) {
  HWY_DYNAMIC_DISPATCH(norm_data_gradient)(args, rows);
}

}  // namespace residua::cpu
#endif
