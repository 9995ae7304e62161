#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "config/request.h"

namespace residua {

/// A recipe is a config file that is built into the program.
struct Recipe {
  std::string_view name;
  std::string_view yaml;
};

/// Returns the files under recipes/.
[[nodiscard]] const std::vector<Recipe>& built_in_recipes();

/// Reads a file, or else the built-in recipe of that name: YAML whose keys are the flags' names.
/// Options of other commands are checked and left out, so that one file can serve several commands.
[[nodiscard]] Request read_config_file(const std::filesystem::path& path, Command command);

/// Returns the option's value as it is saved: a path is made absolute, so that it works anywhere.
[[nodiscard]] std::optional<std::string> saved_text(const Option& option,
                                                    const RunSettings& settings);

/// Returns YAML that repeats a training run. It has a line for every option that is in effect, but
/// for those of the output. An option without a value becomes a comment that says what is done.
[[nodiscard]] std::string config_as_yaml(const RunSettings& settings);

}  // namespace residua
