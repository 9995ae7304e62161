#include "cli/command.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "config/config_file.h"

namespace residua::cli {
namespace {

[[noreturn]] void refuse_argument(const Subcommand& command, const std::string& argument) {
  const std::string help = fmt::format("See residua {} --help.", command.name);
  if (!argument.starts_with('-')) {
    fail_usage("{}: {} takes no such argument; a value follows its flag, as in --data PATH.",
               argument, command.name, Remedy("{}", help));
  }
  const std::string flag = argument.substr(0, argument.find('='));
  const std::string name = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  std::vector<std::string> names{"config", "help"};
  for (const Option& option : all_options()) {
    if (option.applies_to(command.command)) {
      names.push_back(option.name);
    } else if (option.name == name) {
      fail_usage("{}: does not apply to {}.", flag, command.name, Remedy("{}", help));
    }
  }
  // By spelling alone, timm's names for these two rates would lead to the wrong one, or to none.
  const std::map<std::string, std::string> timm_names{{"drop-rate", "dropout"},
                                                      {"drop-path-rate", "drop-path"}};
  const auto close = nearest(timm_names.contains(name) ? timm_names.at(name) : name, names);
  fail_usage("{}: no such flag.", flag,
             Remedy("{}", close ? fmt::format("Did you mean --{}?", *close) : help));
}

FlagHelp config_help() {
  std::vector<std::string> recipes;
  for (const Recipe& recipe : built_in_recipes()) recipes.emplace_back(recipe.name);
  return {{"--config"},
          "NAME|FILE",
          "A YAML file whose keys are these flags, or a built-in recipe: " + join(recipes, ", ") +
              ". Flags win over it.",
          recipes};
}

/// Values stay text here, and the options' own types check them. The help lists the flags in the
/// order of their declaration, so for train the popular ones come first.
std::map<const Option*, CLI::Option*> declare_flags(CLI::App& app, Command command) {
  std::map<const Option*, CLI::Option*> flags;
  for (const bool leading : {true, false}) {
    for (const Option& option : all_options()) {
      if (!option.applies_to(command) ||
          leading != (command == Command::train && option.has(trait::popular)))
        continue;
      const std::string flag = "--" + option.name;
      CLI::Option* declared =
          option.is_switch()
              ? app.add_flag(flag)
              : app.add_option(flag)->type_name(option.type.placeholder)->expected(1);
      flags[&option] = declared->description(option.full_help())
                           ->group(leading ? "Most often used" : option.heading)
                           ->take_last();
    }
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

CommandHelp help_of(const Subcommand& command) {
  CommandHelp help{command.name, command.summary, command.paths + command.remark, {config_help()}};
  for (const Option& option : all_options()) {
    if (!option.applies_to(command.command)) continue;
    std::vector<std::string> choices = option.type.choices;
    if (!choices.empty() && option.has(trait::takes_auto)) choices.emplace_back("auto");
    help.flags.push_back(
        {{"--" + option.name}, option.type.placeholder, option.full_help(), choices});
  }
  return help;
}

std::optional<Invocation> parse_arguments(const Subcommand& command,
                                          std::vector<std::string> arguments) {
  CLI::App app(command.summary, "residua " + command.name);
  app.allow_extras();
  app.footer(command.paths + command.remark);
  const FlagHelp config = config_help();
  const CLI::Option* config_file = app.add_option("--config")
                                       ->description(config.text)
                                       ->type_name(config.placeholder)
                                       ->expected(1)
                                       ->take_last();
  const auto flags = declare_flags(app, command.command);
  try {
    if (command.command == Command::monitor) supply_bare_values(arguments);
    std::ranges::reverse(arguments);  // CLI11 takes them from the back.
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    Console(stdout).print(app.help());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail_usage("{}.", error.what(), Remedy("See residua {} --help.", command.name));
  }

  Invocation invocation{Request(command.command)};
  Request from_flags(command.command);
  for (const auto& [option, flag] : flags) {
    if (flag->count() == 0) continue;
    const std::string& value = flag->results().back();
    if (value.starts_with("--"))
      fail_usage(for_option(option->name), "the value is missing before {}.", value);
    if (is_sweep_list(command.command, *option, value)) {
      invocation.lists[option->name] = value;
    } else {
      from_flags.set(option->name, value);
    }
  }
  // These come second, because a flag without its value takes the next flag and strands its value.
  bool flags_ended = false;
  for (const std::string& argument : app.remaining()) {
    if (argument == "--" && !std::exchange(flags_ended, true)) continue;
    if (command.paths.empty() || (argument.starts_with('-') && !flags_ended)) {
      refuse_argument(command, argument);
    }
    invocation.paths.emplace_back(argument);
  }
  std::vector<std::filesystem::path> inputs = invocation.paths;
  if (config_file->count() > 0) {
    const std::string& name = config_file->results().back();
    invocation.request = read_config_file(name, command.command);
    if (std::filesystem::is_regular_file(name)) inputs.emplace_back(name);
  }
  invocation.request.override_with(from_flags);
  invocation.request.other_inputs = std::move(inputs);
  return invocation;
}

}  // namespace residua::cli
