#include "config/options.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace residua {

std::optional<OutputKind> Option::output_of(Command command) const {
  for (const auto& [writers, kind] : outputs) {
    if (is_any_of(command, writers)) return kind;
  }
  return std::nullopt;
}

bool Option::in_effect(
    const std::function<std::optional<std::string>(const Option&)>& value_of) const {
  if (owner.empty()) return true;
  const std::optional<std::string> value = value_of(option_named(owner));
  return value && (owner_values.empty() || std::ranges::count(owner_values, *value) > 0) &&
         option_named(owner).in_effect(value_of);
}

bool Option::in_effect(const RunSettings& settings) const {
  return in_effect([&](const Option& other) { return other.text_in(settings); });
}

// The member lies at the same offset in every RunSettings as in the table's own.
const void* Option::member_in(const RunSettings& settings) const {
  const auto address = [](const void* object) { return static_cast<const std::byte*>(object); };
  return address(&settings) + (address(type.member) - address(&table_defaults()));
}

void Option::assign(RunSettings& settings, std::string_view text) const {
  if (type.parse(const_cast<void*>(member_in(settings)), text)) return;
  const Subject subject = for_option(name, text.empty() ? "\"\"" : text);
  if (type.choices.empty()) fail_usage(subject, "expected {}.", type.expected);
  fail_usage(subject, "no such choice.", Remedy("{}", suggest(text, type.choices)));
}

std::string Option::owner_text() const {
  return "--" + owner + (owner_values.empty() ? "" : " " + join(owner_values, " or "));
}

std::string Option::default_text() const {
  if (!default_rule.empty()) return default_rule;
  const std::string value = text_in(table_defaults()).value_or("none");
  return value == "false" ? "off" : value;
}

std::string Option::full_help() const {
  return fmt::format("{}.{} Default: {}.", help,
                     owner.empty() ? "" : fmt::format(" Needs {}.", owner_text()), default_text());
}

const Option& option_named(std::string_view name) {
  std::string dashed = lowercase(name);
  std::ranges::replace(dashed, '_', '-');
  const auto found = std::ranges::find(all_options(), dashed, &Option::name);
  if (found != all_options().end()) return *found;
  std::vector<std::string> names;
  for (const Option& option : all_options()) names.push_back(option.name);
  fail_usage(for_option(name), "no such option.", Remedy("{}", suggest(dashed, names)));
}

}  // namespace residua
