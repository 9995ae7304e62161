#include "cli/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "bench/sweep.h"
#include "train/config_file.h"
#include "train/options.h"

namespace residua::cli {
namespace {

[[noreturn]] void refuse_argument(const Command& command, const std::string& argument) {
  const std::string help = fmt::format("See residua {} --help.", command.name);
  if (!argument.starts_with('-')) {
    fail_usage("{}: {} takes no such argument; a value follows its flag, as in --data PATH. {}",
               argument, command.name, help);
  }
  const std::string flag = argument.substr(0, argument.find('='));
  const std::string name = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  std::vector<std::string> names{"config", "help"};
  for (const Option& option : all_options()) {
    if (option.applies_to(command.task)) {
      names.push_back(option.name);
    } else if (option.name == name) {
      fail_usage("{}: does not apply to {}. {}", flag, command.name, help);
    }
  }
  const auto close = nearest(name, names);
  fail_usage("{}: no such flag. {}", flag,
             close ? fmt::format("Did you mean --{}?", *close) : help);
}

/// Values stay text here; the options' own parsers check them.
std::map<const Option*, CLI::Option*> declare_flags(CLI::App& app, Task task) {
  std::map<const Option*, CLI::Option*> flags;
  for (const Option& option : all_options()) {
    if (!option.applies_to(task)) continue;
    const std::string flag = "--" + option.name;
    CLI::Option* declared = option.placeholder.empty()
                                ? app.add_flag(flag)
                                : app.add_option(flag)->type_name(option.placeholder)->expected(1);
    flags[&option] = declared->description(option.help)->group(option.group)->take_last();
  }
  return flags;
}

/// As in other monitors, --json and --watch need no value.
void supply_bare_values(std::vector<std::string>& arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (i + 1 < arguments.size() && !arguments[i + 1].starts_with("--")) continue;
    if (arguments[i] == "--json") arguments[i] += "=-";
    if (arguments[i] == "--watch") arguments[i] += "=5";
  }
}

}  // namespace

std::optional<Invocation> parse_arguments(const Command& command,
                                          std::vector<std::string> arguments) {
  CLI::App app(command.summary, "residua " + command.name);
  app.allow_extras();
  app.footer(command.paths + command.remark);
  std::vector<std::string> recipes;
  for (const Recipe& recipe : built_in_recipes()) recipes.emplace_back(recipe.name);
  const CLI::Option* config_file =
      app.add_option("--config")
          ->description("A YAML file of options, named as the flags are, or a recipe: " +
                        join(recipes, ", ") + ". Flags win over it")
          ->type_name("NAME|FILE")
          ->expected(1)
          ->take_last();
  const auto flags = declare_flags(app, command.task);
  try {
    if (command.task == Task::monitor) supply_bare_values(arguments);
    std::ranges::reverse(arguments);  // CLI11 takes them from the back.
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail_usage("{}. See residua {} --help.", error.what(), command.name);
  }

  Invocation invocation;
  bool flags_ended = false;
  for (const std::string& argument : app.remaining()) {
    if (argument == "--" && !std::exchange(flags_ended, true)) continue;
    if (command.paths.empty() || (argument.starts_with('-') && !flags_ended)) {
      refuse_argument(command, argument);
    }
    invocation.paths.emplace_back(argument);
  }
  RunConfig from_flags;
  for (const auto& [option, flag] : flags) {
    if (flag->count() == 0) continue;
    const std::string& value = flag->results().back();
    if (value.starts_with("--"))
      fail_usage("--{}: the value is missing before {}.", option->name, value);
    if (command.task == Task::bench && takes_list(option->name) &&
        value.find(',') != std::string::npos) {
      invocation.lists[option->name] = value;
    } else {
      option->parse(from_flags, value, "--" + option->name);
    }
  }
  if (config_file->count() > 0) {
    invocation.config = read_config_file(config_file->results().back(), command.task);
  }
  override_config(invocation.config, from_flags);
  return invocation;
}

}  // namespace residua::cli
