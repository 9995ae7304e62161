#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace residua {

/// The folder that a training run writes, and the names of its files.
struct RunFolder {
  std::filesystem::path path;

  [[nodiscard]] std::filesystem::path last_weights() const { return path / "model.safetensors"; }
  [[nodiscard]] std::filesystem::path best_weights() const { return path / "best.safetensors"; }
  [[nodiscard]] std::filesystem::path config() const { return path / "config.yaml"; }
  [[nodiscard]] std::filesystem::path metrics() const { return path / "metrics.jsonl"; }
};

/// Creates `requested`, or else a new folder under runs/. One that holds weights is refused.
[[nodiscard]] RunFolder create_run_folder(const std::optional<std::string>& requested,
                                          const std::string& model);

}  // namespace residua
