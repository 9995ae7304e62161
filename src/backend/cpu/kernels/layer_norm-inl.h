// The kernels for layer norm. Each makes a few passes over one pixel, which stays in the L1 cache.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

/// Returns the mean of `term(d, i)` over a pixel's elements.
template <class Term>
HWY_INLINE float mean_of(Range pixel, const Term& term) {
  auto sums = hn::Zero(Wide());
  float rest = 0;
  for_lanes(pixel, [&](auto d, Index i) RESIDUA_LAMBDA {
    if constexpr (std::is_same_v<decltype(d), Wide>) {
      sums = hn::Add(sums, term(d, i));
    } else {
      rest += sum_of(d, term(d, i));
    }
  });
  return (sum_of(Wide(), sums) + rest) / static_cast<float>(pixel.size());
}

static void layer_norm(LayerNormArgs a, Range rows) {
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Range pixel{row * a.channels, (row + 1) * a.channels};
      const auto x = [&](auto d, Index i) RESIDUA_LAMBDA { return load(storage, d, a.x_or_y, i); };
      const float mean = mean_of(pixel, x);
      const auto centered = [&](auto d, Index i)
                                RESIDUA_LAMBDA { return hn::Sub(x(d, i), hn::Set(d, mean)); };
      const float variance = mean_of(pixel, [&](auto d, Index i) RESIDUA_LAMBDA {
        return hn::Mul(centered(d, i), centered(d, i));
      });
      const float scale = 1 / std::sqrt(variance + a.epsilon);
      for_lanes(pixel, [&](auto d, Index i) RESIDUA_LAMBDA {
        store(storage, d, hn::Mul(centered(d, i), hn::Set(d, scale)), a.result, i);
      });
      if (a.inverse_deviation != nullptr) a.inverse_deviation[row] = scale;
    }
  });
}

static void layer_norm_gradient(LayerNormArgs a, Range rows) {
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Range pixel{row * a.channels, (row + 1) * a.channels};
      const auto y = [&](auto d, Index i) RESIDUA_LAMBDA { return load(storage, d, a.x_or_y, i); };
      const auto dy = [&](auto d, Index i) RESIDUA_LAMBDA { return load(storage, d, a.dy, i); };
      const float mean = mean_of(pixel, dy);
      const float along_y = mean_of(
          pixel, [&](auto d, Index i) RESIDUA_LAMBDA { return hn::Mul(dy(d, i), y(d, i)); });
      const float scale = a.inverse_deviation[row];
      for_lanes(pixel, [&](auto d, Index i) RESIDUA_LAMBDA {
        const auto shared = hn::MulAdd(y(d, i), hn::Set(d, along_y), hn::Set(d, mean));
        store(storage, d, hn::Mul(hn::Sub(dy(d, i), shared), hn::Set(d, scale)), a.result, i);
      });
    }
  });
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
