#pragma once

#include <filesystem>
#include <string>

#include "train/run_config.h"

namespace residua {

/// Reads YAML whose keys are the flags' names. Options of other tasks are checked but not applied,
/// so that one file can serve several commands.
[[nodiscard]] RunConfig read_config_file(const std::filesystem::path& path, Task task);

/// YAML that repeats a run: all that is set, but not where the output went.
[[nodiscard]] std::string config_as_yaml(const RunConfig& config);

}  // namespace residua
