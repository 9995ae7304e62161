#include "objective/objective.h"

#include <algorithm>
#include <cmath>

namespace residua {
namespace {

/// Returns log(sum(exp(logits))). A logit minus this is the logarithm of its probability.
double log_normalizer(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return largest + std::log(total);
}

double log_one_plus_exp(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

void write_class_targets(const MixedTruth& truth, const TargetOptions& options,
                         std::span<float> targets) {
  const auto kept = static_cast<float>(1 - options.smoothing);
  std::ranges::fill(targets,
                    static_cast<float>(options.smoothing / static_cast<double>(targets.size())));
  targets[truth.own.label] += kept * (1 - truth.share);
  targets[truth.partner.label] += kept * truth.share;
  for (std::size_t c = 0; c < options.class_weights.size(); ++c)
    targets[c] *= static_cast<float>(options.class_weights[c]);
}

struct WeightedTarget {
  double value = 0;
  double weight = 0;
};

// Both losses' gradients are linear in the target. So the two images' losses, each masked by
// itself, have the gradient of one loss against the mean of their known targets.
WeightedTarget mixed_target(const MixedTruth& truth, std::size_t column) {
  WeightedTarget mixed;
  for (const auto& [row, share] : {std::pair(truth.own.targets, 1.0 - truth.share),
                                   std::pair(truth.partner.targets, double{truth.share})}) {
    // A slot that only pads the batch has no row.
    if (row.empty() || std::isnan(row[column])) continue;
    mixed.value += share * row[column];
    mixed.weight += share;
  }
  if (mixed.weight > 0) mixed.value /= mixed.weight;
  return mixed;
}

}  // namespace

Loss Objective::loss() const {
  if (task == Task::classify) return Loss::softmax_cross_entropy;
  return task == Task::multilabel ? Loss::sigmoid_cross_entropy : Loss::squared_error;
}

Metric Objective::deciding_metric() const {
  if (task == Task::classify) return Metric::top1;
  return task == Task::multilabel ? Metric::mean_average_precision : Metric::mae;
}

void Objective::write_targets(const MixedTruth& truth, const TargetOptions& options,
                              std::span<float> targets, std::span<float> weights) const {
  if (task == Task::classify) {
    write_class_targets(truth, options, targets);
    std::ranges::fill(weights, 1);
    return;
  }
  for (std::size_t c = 0; c < targets.size(); ++c) {
    auto [value, weight] = mixed_target(truth, c);
    const double emphasis = options.class_weights.empty() ? 1 : options.class_weights[c];
    if (task == Task::regression) {
      value = weight > 0 ? (value - scales[c].mean) / scales[c].deviation : 0;
      weight *= emphasis;
    } else {
      // Weighing the positive term, as PyTorch's pos_weight does, is the same as moving the target
      // towards 1 and weighing the whole loss.
      value += options.smoothing * (0.5 - value);
      const double both_terms = emphasis * value + (1 - value);
      value = both_terms > 0 ? emphasis * value / both_terms : 0;
      weight *= both_terms;
    }
    targets[c] = static_cast<float>(value);
    // Missing targets stay in the divisor, so that the ranks' gradients add up to a mean.
    weights[c] = static_cast<float>(weight / static_cast<double>(targets.size()));
  }
}

double Objective::loss_of(std::span<const float> outputs, Truth truth) const {
  if (task == Task::classify) return log_normalizer(outputs) - outputs[truth.label];
  double total = 0;
  for (std::size_t c = 0; c < outputs.size(); ++c) {
    const double target = truth.targets[c];
    if (std::isnan(target)) continue;
    total += task == Task::regression
                 ? std::pow(outputs[c] - (target - scales[c].mean) / scales[c].deviation, 2)
                 : log_one_plus_exp(target > 0 ? -outputs[c] : outputs[c]);
  }
  return total / static_cast<double>(outputs.size());
}

std::vector<double> Objective::in_own_units(std::span<const float> outputs) const {
  std::vector<double> values(outputs.begin(), outputs.end());
  for (std::size_t c = 0; c < scales.size(); ++c)
    values[c] = scales[c].mean + scales[c].deviation * values[c];
  return values;
}

std::vector<double> Objective::meaning_of(std::span<const float> outputs) const {
  std::vector<double> values = in_own_units(outputs);
  if (task == Task::regression) return values;
  const double normalizer = log_normalizer(outputs);
  for (double& value : values)
    value = std::exp(task == Task::classify ? value - normalizer : -log_one_plus_exp(-value));
  return values;
}

Objective objective_for(Task task, std::span<const double> targets, Index width) {
  Objective objective{task};
  for (Index c = 0; task == Task::regression && c < width; ++c) {
    // Welford's recurrence keeps its digits when the mean is far larger than the deviation.
    double count = 0;
    double mean = 0;
    double squares = 0;
    for (Index i = c; i < std::ssize(targets); i += width) {
      if (std::isnan(targets[i])) continue;
      const double step = targets[i] - mean;
      mean += step / ++count;
      squares += step * (targets[i] - mean);
    }
    objective.scales.push_back({mean, squares > 0 ? std::sqrt(squares / count) : 1});
  }
  return objective;
}

}  // namespace residua
