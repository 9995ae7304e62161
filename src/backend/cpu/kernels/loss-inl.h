// The kernel for softmax cross-entropy. With z = logits - max(logits), which keeps exp from
// overflowing, a sample's loss is sum(targets) log(sum(exp(z))) - dot(targets, z).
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
  double exp_sum = 0;
  double target_sum = 0;
  double target_dot = 0;
  for_lanes(row, [&](auto d, Index i) HWY_ATTR {
    const auto target = load(f32, d, a.targets, i);
    exp_sum += sum_of(d, hn::Exp(d, shifted(d, i)));
    target_sum += sum_of(d, target);
    target_dot += sum_of(d, hn::Mul(target, shifted(d, i)));
  });
  a.losses[n] = static_cast<float>(target_sum * std::log(exp_sum) - target_dot);

  const float scale = a.loss_scale == nullptr ? 1 : a.loss_scale[op::LossScaleField::scale];
  const float weight = scale * a.sample_weights[n];
  for_lanes(row, [&](auto d, Index i) HWY_ATTR {
    const auto error =
        hn::MulSub(hn::Exp(d, shifted(d, i)), hn::Set(d, static_cast<float>(target_sum / exp_sum)),
                   load(f32, d, a.targets, i));
    store(storage, d, hn::Mul(error, hn::Set(d, weight)), a.dlogits, i);
  });
}

static void softmax_cross_entropy(LossArgs a, Range samples) {
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index n = samples.begin; n < samples.end; ++n) sample_loss(storage, a, n);
  });
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
