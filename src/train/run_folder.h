#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "base/index.h"

namespace residua {

/// The folder that a training run writes, and the names of its files.
struct RunFolder {
  std::filesystem::path path;

  [[nodiscard]] std::filesystem::path last_weights() const { return path / "model.safetensors"; }
  [[nodiscard]] std::filesystem::path best_weights() const { return path / "best.safetensors"; }
  /// Only --export writes this one.
  [[nodiscard]] std::filesystem::path onnx() const { return path / "model.onnx"; }
  [[nodiscard]] std::filesystem::path config() const { return path / "config.yaml"; }
  [[nodiscard]] std::filesystem::path metrics() const { return path / "metrics.jsonl"; }
  [[nodiscard]] std::filesystem::path confusion() const { return path / "confusion.json"; }
  [[nodiscard]] std::filesystem::path tensorboard() const { return path / "tensorboard"; }
  [[nodiscard]] std::filesystem::path checkpoints() const { return path / "checkpoints"; }
  // A cross-validation's folder has only its result, and a run's folder for each fold from 1.
  [[nodiscard]] std::filesystem::path folds_result() const { return path / "folds.json"; }
  [[nodiscard]] RunFolder fold(Index number) const {
    return {path / ("fold-" + std::to_string(number))};
  }

  [[nodiscard]] std::filesystem::path checkpoint(Index step) const;
  /// Lists the steps that have a checkpoint.
  [[nodiscard]] std::set<Index> checkpoint_steps() const;
};

/// `residua launch` or a job script sets this variable to the name under runs/ for a run without
/// --out, so that a restart finds the same folder.
inline constexpr const char* run_name_variable = "RESIDUA_RUN_NAME";
[[nodiscard]] std::string new_run_name();

}  // namespace residua
