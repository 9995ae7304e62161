#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/index.h"

namespace residua {

/// An empty variable counts as unset.
[[nodiscard]] std::optional<std::string> variable(const char* name);
[[nodiscard]] std::optional<Index> number_variable(const char* name);

/// As a shell would find it: on PATH, unless the name has a slash.
[[nodiscard]] std::optional<std::filesystem::path> find_program(const std::string& name);

/// The parent of a process, or 0 if it is gone.
[[nodiscard]] int parent_of(int process);

}  // namespace residua
