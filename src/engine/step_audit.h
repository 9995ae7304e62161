#pragma once

#include "backend/audit/check.h"
#include "engine/engine.h"

namespace residua {

/// Takes steps that move no weight, on the batch that was fed, until the gradients do not overflow.
/// Returns the loss scale at which they do not.
double lower_loss_scale_until_finite(Engine& engine, Index step);

/// Runs the pass on the batch that was fed, and checks `samples` elements of each distinct launch
/// against the reference. A training pass takes `rate` and the randomness of `step`. Under loss
/// scaling, steps that move no weight first bring the scale down to where nothing overflows.
[[nodiscard]] std::vector<Check> audit_step(Engine& engine, Pass pass, Index step, double rate,
                                            Index samples);

/// Audits a training step on `batch`, and then puts back the state that the step changed. It fails
/// if a check does, so that a wrong kernel cannot spoil a long run in silence.
void require_sound_training_step(Engine& engine, const Batch& batch, Index step, double rate);

}  // namespace residua
