// What a training run has achieved, as plain data for checkpoints and reports.
#pragma once

#include <set>

#include "engine/events.h"
#include "train/run_folder.h"

namespace residua {

/// The validation that best.safetensors comes from.
struct BestWeights {
  /// The value of --best-by, or of the loss if the validation images leave that metric undefined.
  std::string criterion;
  double value = 0;
  /// This is 0 if an earlier release found them, and did not note when.
  Index step = 0;
};

/// How far a run has come. Together with the engine's state, this is all that resuming needs.
struct Progress {
  Index step = 0;
  /// An epoch is closed once its weights have been saved and validated.
  Index closed_epochs = 0;
  /// These four are sums over the steps of the epoch that is open.
  double epoch_loss_sum = 0;
  Hits epoch_accuracy_sum = {};
  double epoch_seconds = 0;
  double epoch_waited_seconds = 0;
  /// These four are sums over the whole run. "Waited" means for input, and "preparing" is fitting
  /// a head and computing frozen features.
  double preparing_seconds = 0;
  double training_seconds = 0;
  double waited_seconds = 0;
  double scoring_seconds = 0;
  /// The steps that changed no weight, because their gradients overflowed in fp16.
  Index skipped_steps = 0;
  /// The run has ended at --target-accuracy.
  bool reached_target = false;
  /// The weights are yet to be validated, apart from the validation that closes an epoch.
  bool owes_validation = false;
  std::optional<double> best_top1 = {};
  std::optional<BestWeights> best = {};
  /// The validations since the one that found the best weights.
  Index validations_since_best = 0;
  /// The positions of the training images that could not be read.
  std::set<Index> skipped = {};
  event::EpochFinished last_epoch = {};

  [[nodiscard]] bool skipped_every_step() const { return step > 0 && skipped_steps >= step; }
};

struct TrainingOutcome {
  RunSummary run;
  RunFolder folder;
  Progress progress;
  /// If this is false, a signal or the time limit stopped the run.
  bool finished = false;
  /// The number of distinct images that could not be read, in both splits.
  Index skipped_images = 0;
  /// The time and the energy count from this start alone, and include validation.
  double seconds = 0;
  EnergyUse energy = {};
  std::optional<double> target_accuracy;
  /// This is false under --no-save.
  bool saved = true;
  /// The folder holds model.safetensors.
  bool has_weights = false;
  /// The folder of --export was written.
  bool exported = false;
  /// This start found the run finished, and took no step.
  bool was_finished = false;
  /// --patience ended the run before its last step.
  bool ran_out_of_patience = false;

  /// Counts preparing, training and validation, over all starts.
  [[nodiscard]] std::optional<double> seconds_to_target() const {
    if (!progress.reached_target) return std::nullopt;
    return progress.preparing_seconds + progress.training_seconds + progress.scoring_seconds;
  }
  /// Counts all ranks and steps, with their input but without validation.
  [[nodiscard]] double images_per_second() const {
    return static_cast<double>(progress.step * run.global_batch_size) / progress.training_seconds;
  }
  [[nodiscard]] double input_wait() const {
    return progress.waited_seconds / progress.training_seconds;
  }
};

/// Notes a validation after `progress.step`, and tells whether its weights are the best so far by
/// `criterion`, which is a value of --best-by.
[[nodiscard]] bool note_validation(Progress& progress, const Scores& scores,
                                   const std::string& criterion);

/// Fails if the run has finished without one update of its weights. Call it once the results are
/// written.
void require_learning(const TrainingOutcome& outcome);

[[nodiscard]] int exit_code_of(const TrainingOutcome& outcome);

}  // namespace residua
