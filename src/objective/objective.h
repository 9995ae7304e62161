// What a network learns. An Objective turns what is known of an image into the loss's targets, and
// says what the network's outputs mean. Nothing else need know how the tasks differ in these.
#pragma once

#include <span>
#include <vector>

#include "graph/loss.h"
#include "objective/score_sheet.h"
#include "objective/task.h"

namespace residua {

/// A network learns (target - mean) / deviation in place of a regression's target.
struct TargetScale {
  double mean = 0;
  double deviation = 1;
};

/// How training departs from the plain loss.
struct TargetOptions {
  /// Label smoothing moves this share of each target to an even spread over its possible values.
  double smoothing = 0;
  /// This is empty, or weighs each class, each label's positives, or each target of a regression.
  std::vector<double> class_weights = {};
};

/// An image in training. Mixup or cutmix gives a `partner` a `share` of it.
struct MixedTruth {
  Truth own;
  Truth partner = own;
  float share = 0;
};

struct Objective {
  Task task = Task::classify;
  /// A regression has one for each target, and other tasks have none.
  std::vector<TargetScale> scales = {};

  [[nodiscard]] Loss loss() const;
  /// Returns the metric that picks the best weights unless --best-by names another.
  [[nodiscard]] Metric deciding_metric() const;

  /// Fills one image's rows of buffer::targets and buffer::target_weights. The softmax's loss has
  /// no such weights, and gets ones.
  void write_targets(const MixedTruth& truth, const TargetOptions& options,
                     std::span<float> targets, std::span<float> weights) const;
  /// Returns one image's loss without any TargetOptions, as validation reports it.
  [[nodiscard]] double loss_of(std::span<const float> outputs, Truth truth) const;

  /// Returns logits as they are, and a regression's outputs in the targets' own units.
  [[nodiscard]] std::vector<double> in_own_units(std::span<const float> outputs) const;
  /// Returns the probability of each class or label, or a regression's predictions.
  [[nodiscard]] std::vector<double> meaning_of(std::span<const float> outputs) const;
};

/// Makes the objective for training on rows of `width` targets, in which NaN is a missing one.
[[nodiscard]] Objective objective_for(Task task, std::span<const double> targets, Index width);

}  // namespace residua
