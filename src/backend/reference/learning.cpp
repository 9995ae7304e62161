// The loss and the update.
#include <algorithm>
#include <cmath>

#include "backend/reference/definer.h"

namespace residua::reference {
namespace {

using op::LossScaleField;

double log_sum_exp(View logits, Index n) {
  double largest = logits(n, 0);
  for (Index c = 1; c < logits.shape.c; ++c) largest = std::max(largest, logits(n, c));
  return largest + std::log(sum_over(logits.shape.c,
                                     [&](Index c) { return std::exp(logits(n, c) - largest); }));
}

double scale_of(View loss_scale) { return loss_scale ? loss_scale[LossScaleField::scale] : 1; }

}  // namespace

Definitions Definer::operator()(const op::SoftmaxCrossEntropy& op) const {
  const View logits = view(op.logits);
  const View targets = view(op.targets);
  const Index classes = logits.shape.c;
  const auto losses = [=](Index n) {
    const double normalizer = log_sum_exp(logits, n);
    return sum_over(classes, [&](Index c) { return targets(n, c) * (normalizer - logits(n, c)); });
  };
  const auto dlogits = [=, weights = view(op.sample_weights),
                        loss_scale = view(op.loss_scale)](Index i) {
    const Index n = i / classes;
    const double probability = std::exp(logits[i] - log_sum_exp(logits, n));
    const double mass = sum_over(classes, [&](Index c) { return targets(n, c); });
    return scale_of(loss_scale) * weights[n] * (probability * mass - targets[i]);
  };
  return {{op.losses, losses}, {op.dlogits, dlogits}};
}

Definitions Definer::operator()(const op::Convert& op) const {
  return {{op.y, [x = view(op.x)](Index i) { return x[i]; }}};
}

Definitions Definer::operator()(const op::Accumulate& op) const {
  const auto sum = [gradients = view(op.gradients), total = view(op.total)](Index i) {
    return gradients[i] + total[i];
  };
  if (!op.release) return {{op.total, sum}};
  return {{op.gradients, sum}, {op.total, [](Index) { return 0.0; }}};
}

Definitions Definer::operator()(const op::FindOverflow& op) const {
  return {{op.overflow, [gradients = view(op.gradients)](Index) {
             const auto overflowed = [&](Index i) { return std::isfinite(gradients[i]) ? 0 : 1; };
             return std::min(sum_over(gradients.shape.c, overflowed), 1.0);
           }}};
}

Definitions Definer::operator()(const op::SgdUpdate& op) const {
  const View gradients = view(op.gradients);
  const View parameters = view(op.parameters);
  const View velocity = view(op.velocity);
  const View rate = view(op.learning_rate);
  const View loss_scale = view(op.loss_scale);
  const auto skipped = [overflow = view(op.overflow)] { return overflow && overflow[0] != 0; };
  const auto new_velocity = [=](Index i) {
    if (skipped()) return velocity[i];
    return op.momentum * velocity[i] + gradients[i] / scale_of(loss_scale) +
           op.weight_decay * parameters[i];
  };
  const auto new_parameter = [=](Index i) {
    return skipped() ? parameters[i] : parameters[i] - rate[0] * new_velocity(i);
  };
  return {{op.parameters, new_parameter}, {op.velocity, new_velocity}};
}

Definitions Definer::operator()(const op::AdjustLossScale& op) const {
  return {{op.loss_scale, [op, overflow = view(op.overflow), state = view(op.loss_scale)](Index i) {
             const double scale = state[LossScaleField::scale];
             const double clean = state[LossScaleField::clean_steps] + 1;
             const double skipped = state[LossScaleField::skipped_steps];
             std::array next{scale, clean, skipped};
             if (overflow[0] != 0) {
               next = {std::max<double>(scale / 2, op::AdjustLossScale::smallest), 0, skipped + 1};
             } else if (clean >= static_cast<double>(op.growth_interval)) {
               next = {std::min<double>(scale * 2, op::AdjustLossScale::largest), 0, skipped};
             }
             return next.at(i);
           }}};
}

}  // namespace residua::reference
