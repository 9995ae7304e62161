#pragma once

#include "compat/flags.h"

// The two ways in which Python programs spell their flags. Each adds --help and --print-native,
// sets the flags that `arguments` give, and checks the refusals.
namespace residua::compat {

/// It also adds absl's own flags, such as --flagfile.
void parse_as_absl(Flags& flags, const Words& arguments);

/// With `takes_command`, the first argument that is no flag begins `flags.command`.
void parse_as_argparse(Flags& flags, const Words& arguments, bool takes_command = false);

/// Splits at blanks outside quotes, and expands nothing.
[[nodiscard]] Words split_as_shell(std::string_view text);

}  // namespace residua::compat
