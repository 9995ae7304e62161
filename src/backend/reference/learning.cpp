// The loss, and the conversion and accumulation of gradients on their way to the update.
#include <algorithm>
#include <cmath>

#include "backend/reference/definer.h"

namespace residua::reference {
namespace {

double log_sum_exp(View logits, Index n) {
  double largest = logits(n, 0);
  for (Index c = 1; c < logits.shape.c; ++c) largest = std::max(largest, logits(n, c));
  return largest + std::log(sum_over(logits.shape.c,
                                     [&](Index c) { return std::exp(logits(n, c) - largest); }));
}

}  // namespace

Definitions Definer::operator()(const op::SoftmaxCrossEntropy& op) const {
  const View logits = view(op.logits);
  const View targets = view(op.targets);
  const Index classes = logits.shape.c;
  const auto losses = [=](Index n) {
    const double normalizer = log_sum_exp(logits, n);
    return sum_over(classes, [&](Index c) { return targets(n, c) * (normalizer - logits(n, c)); });
  };
  const auto weight = [=, weights = view(op.sample_weights), loss_scale = view(op.loss_scale)](
                          Index i) { return scale_of(loss_scale) * weights[i / classes]; };
  const auto target_sum = [=](Index n) {
    return sum_over(classes, [&](Index c) { return targets(n, c); });
  };
  const auto dlogits = [=](Index i) {
    const Index n = i / classes;
    const double probability = std::exp(logits[i] - log_sum_exp(logits, n));
    return weight(i) * (probability * target_sum(n) - targets[i]);
  };
  // For a well-learnt sample the probabilities all but equal the targets, so both outputs cancel.
  return {{op.losses, losses, target_sum},
          {op.dlogits, dlogits, [=](Index i) { return weight(i) * targets[i]; }}};
}

Definitions Definer::operator()(const op::ElementLoss& op) const {
  const View logits = view(op.logits);
  const View targets = view(op.targets);
  const View target_weights = view(op.target_weights);
  const Index outputs = logits.shape.c;
  const bool squares = op.loss == Loss::squared_error;
  const auto softplus = [](double x) {
    return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  };
  const auto loss = [=](double z, double target) {
    return squares ? (z - target) * (z - target)
                   : target * softplus(-z) + (1 - target) * softplus(z);
  };
  const auto losses = [=](Index n) {
    return sum_over(
        outputs, [&](Index c) { return target_weights(n, c) * loss(logits(n, c), targets(n, c)); });
  };
  const auto weight = [=, weights = view(op.sample_weights),
                       loss_scale = view(op.loss_scale)](Index i) {
    return scale_of(loss_scale) * weights[i / outputs] * target_weights[i];
  };
  const auto dlogits = [=](Index i) {
    const double z = logits[i];
    return weight(i) * (squares ? 2 * (z - targets[i]) : std::exp(-softplus(-z)) - targets[i]);
  };
  // For a well-learnt sample the outputs all but equal the targets, so both results cancel.
  return {
      {op.losses, losses,
       [=](Index n) { return sum_over(outputs, [&](Index c) { return target_weights(n, c); }); }},
      {op.dlogits, dlogits, [=](Index i) { return weight(i) * std::abs(targets[i]); }}};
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

}  // namespace residua::reference
