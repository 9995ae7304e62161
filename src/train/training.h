// A training run: epochs of steps, validation, checkpoints and resuming.
//
// A run resumes exactly because a step depends only on its number and the engine's state. The order
// of the images, their augmentation, dropout and the learning rate are all functions of the seed
// and the step, so a checkpoint needs no generator's state: it holds the weights and the
// optimizer's state, the Progress, the precision, the kernels that were chosen by timing, and the
// identity that guards against resuming with other data or options.
#pragma once

#include "train/outcome.h"
#include "train/resuming.h"

namespace residua {

/// Trains, from the folder's newest checkpoint if it has one. After each epoch it saves the weights
/// and validates. It saves a checkpoint as --checkpoint-every says, when it is stopped, and at the
/// end. A loss that is not finite stops it with an error. So does data that fails, but after a
/// checkpoint.
[[nodiscard]] TrainingOutcome run_training(RunSetup& setup);

}  // namespace residua
