// Finds NVIDIA's libraries where users without root have them: in a cluster's modules, a conda
// environment, or pip wheels. The dynamic loader by itself would find only those of a cluster's
// modules.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace residua {

struct NvidiaLibrary {
  /// Messages use this name.
  std::string name;
  std::string file;
  /// These packages hold the library on PyPI and conda-forge. The remedy names them.
  std::string wheel = {}, conda_package = {};
  /// These are tried before the dynamic loader's search, for a library that must match another one.
  std::vector<std::filesystem::path> first_folders = {};
  /// These are tried after the loader's search and before the user's environments.
  std::vector<std::filesystem::path> later_folders = {};
};

/// Loads the library permanently, so that other libraries which ask for `file` get this copy.
/// Returns null if no copy loads.
[[nodiscard]] void* find_nvidia_library(const NvidiaLibrary& library);

/// Does the same, but fails with the reason and the remedy. `needed_for` opens the message.
[[nodiscard]] void* require_nvidia_library(const NvidiaLibrary& library,
                                           const std::string& needed_for = "the CUDA back end");

/// Returns the path of that file of NVIDIA's, if pip has installed it where it has installed
/// Residua.
[[nodiscard]] std::optional<std::filesystem::path> find_in_own_wheels(const std::string& file);

}  // namespace residua
