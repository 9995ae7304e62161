#include "compat/flags.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace residua::compat {
namespace {

using Handling = Flag::Handling;
using Takes = Flag::Takes;

Flag flag_from(std::string_view declaration) {
  Flag flag;
  const std::size_t equals = declaration.find('=');
  if (equals != std::string_view::npos) flag.default_value = declaration.substr(equals + 1);
  std::string_view names = declaration.substr(0, equals);
  if (const std::size_t kind = std::string_view("?+~*").find(names.back());
      kind != std::string_view::npos) {
    flag.takes = static_cast<Takes>(kind + 1);
    names.remove_suffix(1);
  }
  if (flag.takes == Takes::nothing && !flag.default_value) flag.default_value = "false";
  for (const std::string_view name : split(names, '|')) flag.names.emplace_back(name);
  flag.value = flag.default_value;
  return flag;
}

bool has_default_value(const Flag& flag) {
  const std::string value = flag.value.value_or("");
  const std::string preset = flag.default_value.value_or("");
  return value == preset || (parse_real(value) && parse_real(value) == parse_real(preset));
}

std::string wrapped(const Words& words) {
  std::string text;
  std::size_t column = 0;
  for (const std::string& word : words) {
    const bool full = column == 0 || column + word.size() > 96;
    text += (full ? "\n  " : " ") + word;
    column = (full ? 0 : column) + word.size() + 1;
  }
  return text + "\n";
}

}  // namespace

std::optional<bool> parse_truth(std::string_view text) {
  const std::string word = lowercase(trim(text));
  if (word == "true" || word == "t" || word == "1" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "f" || word == "0" || word == "no" || word == "off") return false;
  return std::nullopt;
}

void Flags::honour(std::string_view declarations) { declare(declarations, Handling::honoured, ""); }

void Flags::note(std::string_view declarations, const std::string& reason) {
  declare(declarations, Handling::noted, reason);
}

void Flags::refuse(std::string_view declarations, const std::string& reason) {
  declare(declarations, Handling::refused, reason);
}

void Flags::declare(std::string_view declarations, Handling handling, const std::string& reason) {
  for (const std::string_view declaration : split(declarations, ' ')) {
    if (declaration.empty()) continue;
    Flag flag = flag_from(declaration);
    flag.handling = handling;
    flag.reason = reason;
    require(find(flag.names.front()) == nullptr, "a flag is declared once");
    flags_.push_back(std::move(flag));
  }
}

Flag* Flags::find(std::string_view name) {
  const auto found = std::ranges::find_if(
      flags_, [&](const Flag& flag) { return std::ranges::count(flag.names, name) > 0; });
  return found == flags_.end() ? nullptr : &*found;
}

Flag& Flags::declared(std::string_view name) {
  Flag* flag = find(name);
  if (flag == nullptr)
    fail("internal error: {} is not declared.", name, Remedy("Please report this."));
  return *flag;
}

Words Flags::names() const {
  Words all;
  for (const Flag& flag : flags_) all.insert(all.end(), flag.names.begin(), flag.names.end());
  return all;
}

void Flags::set(Flag& flag, std::optional<std::string> value) {
  if (flag.takes == Takes::many && flag.value && value) value = *flag.value + "\n" + *value;
  flag.value = std::move(value);
  flag.given = true;
  if (flag.takes != Takes::nothing) return;
  const auto truth = parse_truth(flag.value.value_or("false"));
  if (!truth) reject(flag.names.front(), "expected true or false.");
  flag.value = *truth ? "true" : "false";
}

void Flags::check_refusals() const {
  for (const Flag& flag : flags_) {
    if (flag.handling == Handling::refused && flag.value && !has_default_value(flag)) {
      fail_usage("{}: is not supported: {}", spelled(flag.names.front()), flag.reason);
    }
  }
}

void Flags::reject(std::string_view name, const std::string& why) {
  const std::optional<std::string>& value = declared(name).value;
  fail_usage("{}{}: {}", spelled(name), value ? "=" + *value : "", why);
}

std::optional<std::string> Flags::text(std::string_view name) {
  Flag& flag = declared(name);
  flag.read = true;
  // An empty value counts as none, because job scripts pass variables that are not set.
  return flag.value == "" && flag.takes != Takes::value_or_nothing ? std::nullopt : flag.value;
}

bool Flags::on(std::string_view name) { return text(name) == "true"; }

std::string Flags::choice(std::string_view name, const Words& choices) {
  std::string chosen = text(name).value_or("");
  if (std::ranges::count(choices, chosen) == 0)
    reject(name, fmt::format("expected one of {}.", join(choices, ", ")));
  return chosen;
}

Words Flags::list(std::string_view name) {
  std::string items = text(name).value_or("");
  if (declared(name).takes != Takes::many) std::ranges::replace(items, ',', '\n');
  return lines_with_text(items);
}

std::optional<Index> Flags::integer(std::string_view name, Index least, Index most) {
  const auto given_text = text(name);
  if (!declared(name).value) return std::nullopt;
  const auto value = parse_integer(trim(given_text.value_or("")));
  if (!value || *value < least || *value > most)
    reject(name, fmt::format("expected a whole number from {} to {}.", least, most));
  return value;
}

std::optional<double> Flags::real(std::string_view name, double least, double most) {
  const auto given_text = text(name);
  if (!declared(name).value) return std::nullopt;
  const auto value = parse_real(trim(given_text.value_or("")));
  if (!value || *value < least || *value > most)
    reject(name, fmt::format("expected a number from {:g} to {:g}.", least, most));
  return value;
}

std::vector<double> Flags::reals(std::string_view name, double most) {
  std::vector<double> values;
  for (const std::string& item : list(name)) {
    values.push_back(parse_real(item).value_or(-1));
    if (values.back() < 0 || values.back() > most)
      reject(name, fmt::format("expected numbers from 0 to {:g}.", most));
  }
  return values;
}

Index Flags::count(std::string_view name, Index least, Index most) {
  const auto value = integer(name, least, most);
  if (!value) reject(name, "is missing. Give a whole number.");
  return *value;
}

double Flags::number(std::string_view name, double least, double most) {
  const auto value = real(name, least, most);
  if (!value) reject(name, "is missing. Give a number.");
  return *value;
}

Words Flags::notices() const {
  std::map<std::string, Words> by_reason;
  for (const Flag& flag : flags_) {
    if (!flag.given || flag.read) continue;
    std::string reason = "no effect with the other settings.";
    if (flag.handling == Handling::noted) reason = "no effect: " + flag.reason;
    if (flag.handling == Handling::refused) reason = "no effect at the default value.";
    by_reason[reason].push_back(spelled(flag.names.front()));
  }
  Words lines;
  for (const auto& [reason, spellings] : by_reason)
    lines.push_back(join(spellings, ", ") + ": " + reason);
  return lines;
}

std::string Flags::list_by_handling() const {
  std::map<std::pair<Handling, std::string>, Words> groups;
  for (const Flag& flag : flags_) {
    const bool shows_default = flag.default_value && flag.default_value != "false";
    groups[{flag.handling, flag.reason}].push_back(
        spelled(flag.names.front()) + (shows_default ? "=" + *flag.default_value : ""));
  }
  std::string text;
  for (const auto& [group, spellings] : groups) {
    const std::array titles{
        "Honoured:", "Accepted with a notice: ", "Refused unless at the default: "};
    text += fmt::format("\n{}{}{}", titles.at(static_cast<std::size_t>(group.first)), group.second,
                        wrapped(spellings));
  }
  return text;
}

std::string Flags::help(const std::string& tool) const {
  return fmt::format(
      "Usage: residua as {} [ITS FLAGS]\n--print-native shows the command that these stand "
      "for.\n{}",
      tool, list_by_handling());
}

}  // namespace residua::compat
