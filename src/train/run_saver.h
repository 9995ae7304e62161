// Writes a run's weights, checkpoints and config.yaml. Every function is collective, but only rank
// 0 touches the folder, so the others need not share its file system. Under --no-save, nothing is
// written.
#pragma once

#include "comm/launch/run_status.h"
#include "train/claimed_folder.h"

namespace residua {

class RunSaver {
 public:
  explicit RunSaver(RunSetup& setup) : setup_(setup), world_(*setup.world) {}

  /// Takes the folder, and returns the notes of the checkpoint to resume from, or empty ones.
  [[nodiscard]] CheckpointNotes claim_folder();
  /// Gives the engine the checkpoint's state. A new run gets its config.yaml instead.
  void begin(Engine& engine);
  /// Tells `residua launch` that no step is left unsaved.
  void end();

  void save_checkpoint(Engine& engine, const Progress& progress, bool announce = true);
  void save_weights(Engine& engine, const std::filesystem::path& file);
  /// Renames best.safetensors, whose score is about to be forgotten.
  void set_aside_best_weights(Index step);
  /// Copies the weights if they are from the run's end and the checkpoint is not.
  void keep_finished_weights(Index total_steps);
  /// Fails if another job has taken the folder over. Saving checks this by itself.
  void check_folder_is_held();

  [[nodiscard]] bool saves() const { return !setup_.settings.saving.no_save; }
  [[nodiscard]] bool has_last_weights() const;
  /// Returns the step of the newest checkpoint, or 0 if there is none.
  [[nodiscard]] Index saved_step() const { return status_.saved_step; }
  /// This is empty on ranks other than 0.
  [[nodiscard]] const RunFolder& folder() const { return folder_; }

 private:
  void save(Engine& engine, const std::function<void()>& write);
  void save_config();
  void report_status() const;

  RunSetup& setup_;
  World& world_;
  std::optional<ClaimedFolder> claimed_;
  RunFolder folder_;
  RunStatus status_;
  bool config_saved_ = false;
};

}  // namespace residua
