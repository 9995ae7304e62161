#include "train/config_file.h"

#include <yaml-cpp/yaml.h>

#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/version.h"
#include "train/options.h"

namespace residua {
namespace {

std::string config_text(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!path.has_parent_path() && !path.has_extension() &&
      !std::filesystem::is_regular_file(path, ignored)) {
    std::vector<std::string> names;
    for (const Recipe& recipe : built_in_recipes()) {
      if (recipe.name == path.string()) return std::string(recipe.yaml);
      names.emplace_back(recipe.name);
    }
    fail_usage("--config {}: no such file or recipe. {}", path.string(),
               suggest(path.string(), names));
  }
  constexpr Index max_config_bytes = Index{1} << 20;
  return decode_text(as_text(read_file(path, max_config_bytes, ErrorKind::usage)), path.string(),
                     ErrorKind::usage);
}

YAML::Node parse_mapping(const std::filesystem::path& path) {
  std::vector<YAML::Node> documents;
  try {
    documents = YAML::LoadAll(config_text(path));
  } catch (const YAML::Exception& error) {
    fail_usage("{}, line {}: not valid YAML ({}). Write one \"option: value\" a line.",
               path.string(), error.mark.line + 1, error.msg);
  }
  std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
  if (documents.size() != 1 || !documents.front().IsMap()) {
    fail_usage(
        "{}: expected one set of options. Write one \"option: value\" a line, as in "
        "\"epochs: 10\".",
        path.string());
  }
  return documents.front();
}

/// A list, such as [0.5, 0.5, 0.5], reads as its items between commas.
std::string value_text(const YAML::Node& value, const Option& option, const std::string& where) {
  if (value.IsScalar()) return value.Scalar();
  if (!value.IsSequence() || option.placeholder.find(',') == std::string::npos) {
    fail_usage("{} needs one plain value after the colon.", where);
  }
  std::string text;
  for (const YAML::Node& item : value) {
    if (!item.IsScalar()) fail_usage("{} needs a list of plain values.", where);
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

RunConfig read_config_file(const std::filesystem::path& path, Task task) {
  RunConfig config;
  RunConfig for_other_tasks;
  std::set<std::string> seen;
  for (const auto& entry : parse_mapping(path)) {
    const std::string line =
        fmt::format("{}, line {}:", path.string(), entry.first.Mark().line + 1);
    const Option& option = option_named(entry.first.Scalar(), line);
    const std::string where = fmt::format("{} {}", line, option.name);
    if (!seen.insert(option.name).second) fail_usage("{} is given twice. Keep one.", where);
    option.parse(option.applies_to(task) ? config : for_other_tasks,
                 value_text(entry.second, option, where), where);
  }
  return config;
}

std::string config_as_yaml(const RunConfig& config) {
  YAML::Emitter yaml;
  yaml << YAML::Comment("Residua " + program_version()) << YAML::BeginMap;
  for (const Option& option : all_options()) {
    const auto value = option.print(config);
    if (value && option.group != output_group) {
      yaml << YAML::Key << option.name << YAML::Value << *value;
    }
  }
  yaml << YAML::EndMap;
  return std::string(yaml.c_str()) + "\n";
}

}  // namespace residua
