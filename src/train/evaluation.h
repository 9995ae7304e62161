#pragma once

#include "engine/loop.h"
#include "train/setup.h"

namespace residua {

struct Evaluation {
  ScoreSheet sheet;
  Assessment assessment;
};

/// Scores each readable image of the validation split exactly once, over all ranks. `source`, if
/// given, is asked for the batches of `loader`.
[[nodiscard]] Evaluation evaluate(const RunSetup& setup, Engine& engine, Loader& loader,
                                  const BatchSource& source = {});

/// Gives the assessment's mistakes their names, and small pictures of what the network saw.
void illustrate_mistakes(const RunSetup& setup, Assessment& assessment);

/// Does all that `residua eval` does: it scores, finds the intervals and illustrates the mistakes.
[[nodiscard]] Evaluation evaluate_in_full(RunSetup& setup);

}  // namespace residua
