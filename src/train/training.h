#pragma once

#include "train/energy.h"
#include "train/job.h"
#include "train/run_folder.h"

namespace residua {

struct TrainingOutcome {
  RunSummary run;
  RunFolder folder;
  Progress progress;
  /// Otherwise a signal or the time limit stopped it, after a checkpoint.
  bool finished = false;
  /// Different images that could not be read, in both splits.
  Index skipped_images = 0;
  /// Of this start alone.
  double seconds = 0;

  std::optional<double> target_accuracy;
  /// False under --no-save.
  bool saved = true;
  /// Of this start alone, with its validation.
  EnergyUse energy = {};

  /// Of training and scoring, over all starts.
  [[nodiscard]] std::optional<double> seconds_to_target() const {
    if (!progress.reached_target) return std::nullopt;
    return progress.training_seconds + progress.scoring_seconds;
  }
  /// Over all ranks and steps, with their input but without validation.
  [[nodiscard]] double images_per_second() const {
    return static_cast<double>(progress.step * run.global_batch_size) / progress.training_seconds;
  }
  [[nodiscard]] double input_wait() const {
    return progress.waited_seconds / progress.training_seconds;
  }
};

/// Trains, from the folder's newest checkpoint if it has one, validating and saving after each
/// epoch. A loss that is not finite stops it with an error.
[[nodiscard]] TrainingOutcome run_training(Job& job);

}  // namespace residua
