#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/index.h"

namespace residua {

/// Returns an environment variable. An empty one counts as unset.
[[nodiscard]] std::optional<std::string> variable(const char* name);
[[nodiscard]] std::optional<Index> number_variable(const char* name);

/// Finds a program as a shell would: on PATH, unless the name has a slash.
[[nodiscard]] std::optional<std::filesystem::path> find_program(const std::string& name);

/// Returns the parent of a process, or 0 if the process is gone.
[[nodiscard]] int parent_of(int process);

}  // namespace residua
