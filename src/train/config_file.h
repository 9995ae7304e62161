#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "train/run_config.h"

namespace residua {

struct Recipe {
  std::string_view name;
  std::string_view yaml;
};

/// The files under recipes/.
[[nodiscard]] const std::vector<Recipe>& built_in_recipes();

/// Reads a file, or else the built-in recipe of that name: YAML whose keys are the flags' names.
/// Options of other tasks are checked but not applied, so that one file can serve several commands.
[[nodiscard]] RunConfig read_config_file(const std::filesystem::path& path, Task task);

/// YAML that repeats a run: all that is set, but not where the output went.
[[nodiscard]] std::string config_as_yaml(const RunConfig& config);

}  // namespace residua
