#pragma once

#include <functional>

#include "optim/schedule.h"
#include "train/engine.h"

namespace residua {

/// Gives a step's batch, which must stay valid while the next is asked for. Giving the same object
/// twice in a row means that it has not changed, and it is not sent to the device again.
using BatchSource = std::function<const Batch&(Index step)>;

struct StepOutcome {
  Index step;
  const Batch& batch;
  /// Of a training step.
  double learning_rate;
  double loss;
  /// Of any other step.
  std::span<const float> logits;
  /// With the loading of its batch.
  double seconds;
};

/// The one loop, for training, evaluation and benchmarks. It loads each batch while the device is
/// busy with the one before.
void run_steps(Engine& engine, Pass pass, Range steps, const BatchSource& source,
               const Schedule& schedule, const std::function<void(const StepOutcome&)>& on_step);

}  // namespace residua
