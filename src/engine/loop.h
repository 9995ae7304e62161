#pragma once

#include <functional>

#include "engine/engine.h"
#include "engine/events.h"
#include "optim/schedule.h"

namespace residua {

/// Gives a batch by its number, which is the step's unless a step takes several. It must stay valid
/// while the next is asked for. Giving the same object twice in a row means that it has not
/// changed, and it is not sent to the device again.
using BatchSource = std::function<const Batch&(Index batch)>;

/// This rank's part of a step.
struct StepOutcome {
  Index step;
  /// Its last one.
  const Batch* batch = nullptr;
  /// Of a training step: the mean loss over its readable images, and their number.
  double learning_rate = 0;
  double loss = 0;
  double images = 0;
  /// The part of the loss that is weight decay's, and the hits, if the engine tells them.
  double decay_loss = 0;
  Hits hits = {};
  /// Of any other step.
  std::span<const float> logits = {};
  /// With the loading of its batches.
  double seconds = 0;
  /// The part of that in which the device only waited for other ranks.
  double communication_seconds = 0;

  [[nodiscard]] RankTimes split(double input_seconds) const {
    return {seconds - communication_seconds - input_seconds, communication_seconds, input_seconds};
  }
};

/// The one loop, for training, evaluation and benchmarks. It loads each batch while the device is
/// busy with the one before. After each step, `go_on` may end it.
void run_steps(Engine& engine, Pass pass, Range steps, const BatchSource& source,
               const Schedule& schedule, const std::function<void(const StepOutcome&)>& on_step,
               const std::function<bool()>& go_on = {});

}  // namespace residua
