// The loss.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/learning.cpp"
#include <hwy/foreach_target.h>
// The headers below are compiled once per instruction set.
#include <hwy/contrib/math/math-inl.h>

#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

template <class S>
HWY_INLINE void sample_loss(S storage, const LossArgs& a, Index n) {
  const Range row{n * a.classes, (n + 1) * a.classes};
  float largest = -std::numeric_limits<float>::infinity();
  for_lanes(row, [&](auto d, Index i) HWY_ATTR {
    largest = std::max(largest, hn::GetLane(hn::MaxOfLanes(d, load(storage, d, a.logits, i))));
  });
  const auto shifted = [&](auto d, Index i) HWY_ATTR {
    return hn::Sub(load(storage, d, a.logits, i), hn::Set(d, largest));
  };
  double total = 0;
  double mass = 0;
  double agreement = 0;
  for_lanes(row, [&](auto d, Index i) HWY_ATTR {
    const auto target = load(f32, d, a.targets, i);
    total += sum_of(d, hn::Exp(d, shifted(d, i)));
    mass += sum_of(d, target);
    agreement += sum_of(d, hn::Mul(target, shifted(d, i)));
  });
  a.losses[n] = static_cast<float>(mass * std::log(total) - agreement);

  const float scale = a.loss_scale == nullptr ? 1 : a.loss_scale[op::LossScaleField::scale];
  const float weight = scale * a.sample_weights[n];
  for_lanes(row, [&](auto d, Index i) HWY_ATTR {
    const auto error =
        hn::MulSub(hn::Exp(d, shifted(d, i)), hn::Set(d, static_cast<float>(mass / total)),
                   load(f32, d, a.targets, i));
    store(storage, d, hn::Mul(error, hn::Set(d, weight)), a.dlogits, i);
  });
}

void softmax_cross_entropy(LossArgs a, Range samples) {
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index n = samples.begin; n < samples.end; ++n) sample_loss(storage, a, n);
  });
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace residua::cpu {

HWY_EXPORT(softmax_cross_entropy);
void softmax_cross_entropy(const LossArgs& args, Range samples) {
  HWY_DYNAMIC_DISPATCH(softmax_cross_entropy)(args, samples);
}

}  // namespace residua::cpu
#endif
