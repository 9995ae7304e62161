#pragma once

#include <functional>
#include <string>
#include <vector>

#include "train/run_config.h"

namespace residua {

/// One field of RunConfig, declared once. Its flag, YAML key, help, checks and its line in a saved
/// config.yaml all come from here.
struct Option {
  std::string name;
  std::string group;
  std::vector<Task> tasks;
  std::string help;
  /// What the value looks like, for the help. Empty for a switch.
  std::string placeholder;
  /// A run cannot be resumed with another value.
  bool in_recipe = false;
  /// It has an effect only if the option named `owner`, if any, has one of `owner_values`.
  std::string owner;
  std::vector<std::string> owner_values;
  std::function<void(RunConfig&)> clear;
  /// Sets the field. A bad value is a usage error that begins with `where`.
  std::function<void(RunConfig&, std::string_view text, std::string_view where)> parse;
  /// The field as `parse` takes it, or nothing if it is not set.
  std::function<std::optional<std::string>(const RunConfig&)> print;

  [[nodiscard]] bool applies_to(Task task) const;
  [[nodiscard]] bool has_effect(const RunConfig& config) const;
};

inline constexpr std::string_view output_group = "Output";

[[nodiscard]] const std::vector<Option>& all_options();

/// Finds an option by its flag's name, with '-' or '_'. An unknown one is a usage error that
/// begins with `where` and suggests the nearest.
[[nodiscard]] const Option& option_named(std::string_view name, std::string_view where);

/// A usage error names an option that is set but belongs to another optimizer or schedule.
void check_options_have_effect(const RunConfig& config);

/// Sets in `config` all that is set in `stronger`. Where that changes the optimizer or the
/// schedule, the old one's own options go.
void override_config(RunConfig& config, const RunConfig& stronger);

}  // namespace residua
