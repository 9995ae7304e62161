// The commands and their flags as data, from which the manual page and the shells' completions are
// made.
#pragma once

#include <string>
#include <vector>

namespace residua::cli {

struct FlagHelp {
  /// The flag's spellings, with their dashes.
  std::vector<std::string> names;
  /// This shows the value's form, and is empty for a switch.
  std::string placeholder;
  std::string text;
  std::vector<std::string> choices = {};
};

struct CommandHelp {
  /// The name has one word, or two as in "data check".
  std::string name;
  std::string summary;
  /// What there is to say about the arguments that are not flags.
  std::string remark = {};
  std::vector<FlagHelp> flags = {};
  /// The words that its first other argument may be. Without any, it is a path.
  std::vector<std::string> choices = {};
};

[[nodiscard]] CommandHelp launch_help();
[[nodiscard]] CommandHelp as_help();

/// Returns residua(1), in roff.
[[nodiscard]] std::string manual_page(const std::vector<CommandHelp>& commands);
[[nodiscard]] std::string bash_completion(const std::vector<CommandHelp>& commands);
[[nodiscard]] std::string zsh_completion(const std::vector<CommandHelp>& commands);
/// Returns the Python package's _options.py: the types and the help of its keyword arguments.
[[nodiscard]] std::string python_options();

}  // namespace residua::cli
