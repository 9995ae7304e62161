// The one loop that runs steps, for training, evaluation and benchmarks alike. For each batch it
// starts the compiled program, queues the copy of the results, loads and uploads the next batch
// while the device is busy, and only then waits. So loading overlaps a GPU's step, and the host
// waits once a batch. The bookkeeping between two steps overlaps nothing.
#pragma once

#include <functional>

#include "engine/engine.h"
#include "engine/events.h"
#include "optim/schedule.h"

namespace residua {

/// Returns a batch by its number, which is the step's unless --accumulate gives a step several. The
/// batch must stay valid while the next one is asked for. Returning the same object twice in a row
/// means that it has not changed, and it is not uploaded again.
using BatchSource = std::function<const Batch&(Index batch)>;

/// This rank's part of a step.
struct StepOutcome {
  Index step;
  /// This is the last of the step's micro-batches.
  const Batch* batch = nullptr;
  /// These three belong to a training step. `loss` is the mean over the readable `images`.
  double learning_rate = 0;
  double loss = 0;
  double images = 0;
  /// The engine gives these two only if its spec asks. `decay_loss` is already part of `loss`.
  double decay_loss = 0;
  Hits hits = {};
  /// Only a step that does not train has logits.
  std::span<const float> logits = {};
  /// This includes the loading of the step's batches.
  double seconds = 0;
  /// This is the part of `seconds` in which the device only waited for other ranks.
  double communication_seconds = 0;

  [[nodiscard]] RankTimes split(double input_seconds) const {
    return {seconds - communication_seconds - input_seconds, communication_seconds, input_seconds};
  }
};

/// Runs `pass` for each of `steps`, and tells `on_step` the outcome. Before each step, `go_on` may
/// end the loop. A callback that throws ends it too.
void run_steps(Engine& engine, Pass pass, Range steps, const BatchSource& source,
               const Schedule& schedule, const std::function<void(const StepOutcome&)>& on_step,
               const std::function<bool()>& go_on = {});

}  // namespace residua
