#pragma once

#include <set>

#include "train/engine.h"
#include "train/events.h"
#include "train/model_card.h"

namespace residua {

/// How far a run has come. With the engine's state, it is all that going on takes.
struct Progress {
  Index step = 0;
  /// Those that have been saved and scored.
  Index closed_epochs = 0;
  /// Over the steps of the epoch that is open.
  double epoch_loss_sum = 0;
  Hits epoch_accuracy_sum = {};
  double epoch_seconds = 0;
  double epoch_waited_seconds = 0;
  /// Over all steps.
  double training_seconds = 0;
  double waited_seconds = 0;
  double scoring_seconds = 0;
  Index skipped_steps = 0;
  /// The run ended at --target-accuracy.
  bool reached_target = false;
  std::optional<double> best_top1 = {};
  /// Training images, by position.
  std::set<Index> skipped = {};
  event::EpochFinished last_epoch = {};
};

/// What a checkpoint holds beside its tensors.
struct CheckpointNotes {
  /// As recipe_of() gives it.
  std::string recipe;
  Progress progress = {};
  /// As Backend::choices() gives them.
  std::map<std::string, std::string> kernel_choices = {};
  /// Older checkpoints do not say, and for them this was every device's default.
  Precision precision = Precision::fp32;
};

[[nodiscard]] std::string notes_as_text(const CheckpointNotes& notes);
/// A data error gives the cause alone.
[[nodiscard]] CheckpointNotes notes_from_text(const std::string& text);

/// A safetensors file of the weights, the optimizer's state, the notes and a checksum of them all.
/// `kfac_state` is from gather_kfac_state(). It refuses values that are not finite.
void save_checkpoint(Engine& engine, std::vector<NamedTensor> kfac_state, const ModelCard& card,
                     const CheckpointNotes& notes, const std::filesystem::path& path);

/// A damaged file is a data error, and one from a later version a usage error.
[[nodiscard]] CheckpointNotes check_checkpoint(const SafetensorsFile& file);
/// All but K-FAC's state.
void load_checkpoint(Engine& engine, const SafetensorsFile& file);

}  // namespace residua
