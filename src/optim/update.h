#pragma once

#include <optional>
#include <string>

#include "optim/kfac_plan.h"

namespace residua {

/// How gradients change the weights.
struct UpdateSpec {
  op::UpdateRule rule = {};
  double weight_decay = 0;
  /// The variables that do not decay, as select_variables() takes them.
  std::string undecayed = {};
  /// Keeps a running average of all variables, of which so much stays at each step.
  std::optional<double> average_decay = {};
  std::optional<Kfac> kfac = {};
  /// What each element's mean square starts as.
  double first_square = 0;
  /// In fp16: the first loss scale, and op::AdjustLossScale's interval.
  double loss_scale = 32768;
  Index loss_scale_interval = 1000;
  /// Fills buffer::parameter_squares.
  bool measures_parameters = false;

  /// The newest weights' share of the average. It starts high, so that a short run's average does
  /// not lag behind. `step` counts from 0.
  [[nodiscard]] double average_share(Index step) const;
};

/// For each segment, the weight decay that is the gradient of a term in the loss.
[[nodiscard]] std::vector<double> decay_in_loss(const Network& network, const UpdateSpec& spec);

/// What buffer::segments must hold. `kfac` is null without K-FAC.
[[nodiscard]] std::vector<double> segment_table(const Network& network, const UpdateSpec& spec,
                                                const KfacPlan* kfac);

/// Appends what tells whether buffer::gradients overflowed, or nothing if the loss is not scaled.
TensorId append_overflow_check(Graph& graph, const Network& network);

/// Appends the operations that apply buffer::gradients to buffer::parameters. Under loss scaling
/// they also decide, on the device, to skip a step whose gradients overflowed.
void append_update(Graph& graph, const Network& network, const UpdateSpec& spec,
                   const KfacPlan* kfac);

}  // namespace residua
