#pragma once

#include "train/job.h"
#include "train/run_folder.h"

namespace residua {

struct TrainingOutcome {
  RunSummary run;
  RunFolder folder;
  event::EpochFinished last_epoch;
  std::optional<double> best_top1;
  /// Different images that could not be read, in both splits.
  Index skipped_images = 0;
  Index skipped_steps = 0;
  /// Over all training steps, with their input but without validation.
  double images_per_second = 0;
  /// As in an epoch's event, over all.
  double input_wait = 0;
  double seconds = 0;
};

/// Trains, validating and saving after each epoch. A loss that is not finite stops it with an
/// error.
[[nodiscard]] TrainingOutcome run_training(Job& job);

}  // namespace residua
