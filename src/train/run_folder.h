#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "train/checkpoint.h"

namespace residua {

/// The folder that a training run writes, and the names of its files.
struct RunFolder {
  std::filesystem::path path;

  [[nodiscard]] std::filesystem::path last_weights() const { return path / "model.safetensors"; }
  [[nodiscard]] std::filesystem::path best_weights() const { return path / "best.safetensors"; }
  [[nodiscard]] std::filesystem::path config() const { return path / "config.yaml"; }
  [[nodiscard]] std::filesystem::path metrics() const { return path / "metrics.jsonl"; }
  [[nodiscard]] std::filesystem::path confusion() const { return path / "confusion.json"; }
  [[nodiscard]] std::filesystem::path tensorboard() const { return path / "tensorboard"; }
  [[nodiscard]] std::filesystem::path checkpoints() const { return path / "checkpoints"; }
  [[nodiscard]] std::filesystem::path checkpoint(Index step) const;
};

/// If set, the name under runs/ for a run without --out, so that starting it again finds it.
inline constexpr const char* run_name_variable = "RESIDUA_RUN_NAME";
[[nodiscard]] std::string new_run_name();

/// Oldest first.
[[nodiscard]] std::set<Index> checkpoint_steps(const RunFolder& folder);

/// A run's folder, which no other job can take while this lives.
class ClaimedFolder {
 public:
  /// Takes `requested`, or else a new folder under runs/. It refuses one that is in use, or that
  /// holds the work of another recipe. With `extend`, the length and the validation may differ.
  ClaimedFolder(const std::optional<std::string>& requested, const std::string& model,
                const std::string& recipe, bool extend, const EventSink& sink);

  [[nodiscard]] const RunFolder& folder() const { return folder_; }
  /// The newest intact checkpoint, if there is one. The caller may reset it.
  [[nodiscard]] std::optional<SafetensorsFile>& checkpoint() { return checkpoint_; }
  /// Its notes, or those of a run that has not begun.
  [[nodiscard]] const CheckpointNotes& notes() const { return notes_; }

  /// Deletes all but the `kept` newest checkpoints up to `step`, and those after it.
  void prune(Index step, Index kept) const;

 private:
  void lock();
  void find_checkpoint(const EventSink& sink);
  void check_recipe(const std::string& recipe, bool extend) const;

  RunFolder folder_;
  Descriptor lock_;
  std::optional<SafetensorsFile> checkpoint_;
  CheckpointNotes notes_;
};

}  // namespace residua
