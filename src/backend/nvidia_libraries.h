// Finds NVIDIA's libraries where users without root have them: in a cluster's modules, a conda
// environment, or the pip wheels of the active Python. Only the first are on the loader's path.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace residua {

struct NvidiaLibrary {
  /// What messages call it.
  std::string name;
  std::string file;
  /// The packages that hold it on PyPI and conda-forge, for the remedy.
  std::string wheel = {}, conda_package = {};
  /// Tried before the dynamic loader's own search, for a library that must match another one.
  std::vector<std::filesystem::path> first_folders = {};
  /// Tried after that search, and before the user's environments.
  std::vector<std::filesystem::path> later_folders = {};
};

/// Loads it for good, so that other libraries which ask for `file` get this one. Null if no copy
/// loads.
[[nodiscard]] void* find_nvidia_library(const NvidiaLibrary& library);

/// The same, but it fails with the reason and the remedy. `needed_for` opens the message.
[[nodiscard]] void* require_nvidia_library(const NvidiaLibrary& library,
                                           const std::string& needed_for = "the CUDA back end");

}  // namespace residua
