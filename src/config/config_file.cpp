#include "config/config_file.h"

#include <yaml-cpp/yaml.h>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "config/yaml.h"

namespace residua {
namespace {

YAML::Node read_file_or_recipe(const std::filesystem::path& path) {
  std::error_code ignored;
  if (path.has_parent_path() || path.has_extension() ||
      std::filesystem::is_regular_file(path, ignored))
    return read_yaml_file(path);
  std::vector<std::string> names;
  for (const Recipe& recipe : built_in_recipes()) {
    if (recipe.name == path.string()) return parse_yaml(std::string(recipe.yaml), path);
    names.emplace_back(recipe.name);
  }
  fail_usage(for_option("config", path.string()), "no such file or recipe.",
             Remedy("{}", suggest(path.string(), names)));
}

/// A list, such as [0.5, 0.5, 0.5], reads as its items between commas.
std::string value_text(const YAML::Node& value, const Option& option) {
  if (value.IsScalar()) return text_of_scalar(value);
  if (!value.IsSequence() || option.type.placeholder.find(',') == std::string::npos)
    fail_usage(for_option(option.name), "needs one plain value after the colon.");
  std::string text;
  for (const YAML::Node& item : value) {
    if (!item.IsScalar()) fail_usage(for_option(option.name), "needs a list of plain values.");
    text += (text.empty() ? "" : ",") + item.Scalar();
  }
  return text;
}

}  // namespace

const std::vector<Recipe>& built_in_recipes() {
  static const std::vector<Recipe> recipes{
#include "recipes.inc"
  };
  return recipes;
}

Request read_config_file(const std::filesystem::path& path, Command command) {
  const YAML::Node options = read_file_or_recipe(path);
  if (!options.IsMap()) {
    fail_usage(in_file(path), "expected one set of options.",
               Remedy(R"(Write one "option: value" a line, as in "epochs: 10".)"));
  }
  Request request(command);
  for (const auto& entry : options) {
    try {
      const Option& option = option_named(entry.first.Scalar());
      if (request.has(option.name))
        fail_usage(for_option(option.name), "is given twice.", Remedy("Keep one."));
      request.set(option.name, value_text(entry.second, option));
    } catch (const Error& error) {
      raise_in_file(error, path, entry.first.Mark().line + 1);
    }
  }
  for (const Option& option : all_options()) {
    if (!option.applies_to(command)) request.erase(option.name);
  }
  return request;
}

std::optional<std::string> saved_text(const Option& option, const RunSettings& settings) {
  std::optional<std::string> text = option.text_in(settings);
  if (std::error_code ignored;
      text && option.has(trait::input_path) && std::filesystem::exists(*text, ignored))
    return std::filesystem::absolute(*text).lexically_normal().string();
  return text;
}

std::string config_as_yaml(const RunSettings& settings) {
  std::string text = fmt::format("# Residua {}\n", program_version());
  for (const Option& option : all_options()) {
    if (!option.applies_to(Command::train) || option.has(trait::unsaved) ||
        !option.in_effect(settings))
      continue;
    if (const auto value = saved_text(option, settings)) {
      text += fmt::format("{}: {}\n", option.name, as_yaml_scalar(*value));
    } else if (option.alternative.empty() || !option_named(option.alternative).text_in(settings)) {
      text += fmt::format("# {}: {}\n", option.name, option.default_text());
    }
  }
  return text;
}

}  // namespace residua
