#pragma once

#include <optional>

#include "cli/command.h"

namespace residua::cli {

/// Parses what follows the command's name, and lays the flags over the file that --config names.
/// Returns nothing if it printed the help instead.
[[nodiscard]] std::optional<Invocation> parse_arguments(const Subcommand& command,
                                                        std::vector<std::string> arguments);

}  // namespace residua::cli
