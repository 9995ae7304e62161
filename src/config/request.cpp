#include "config/request.h"

#include "base/text.h"

namespace residua {

void Request::set(std::string_view name, std::string_view text) {
  const Option& option = option_named(name);
  if (option.has(trait::takes_auto) && lowercase(trim(text)) == "auto") {
    values_[option.name] = "auto";
    return;
  }
  RunSettings scratch;
  option.assign(scratch, text);
  values_[option.name] = option.text_in(scratch).value();
}

std::optional<std::string> Request::text(std::string_view name) const {
  const auto found = values_.find(option_named(name).name);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

bool Request::gives_effect_to(const Option& option) const {
  return option.in_effect([this](const Option& owner) { return text(owner.name); });
}

void Request::override_with(const Request& stronger) {
  const Request weaker = *this;
  for (const Option& option : all_options()) {
    // An owner comes before its options in the table, and so is settled by now.
    const bool orphaned = !gives_effect_to(option) && weaker.gives_effect_to(option);
    if (orphaned || (!option.alternative.empty() && stronger.has(option.alternative)))
      values_.erase(option.name);
    if (const auto value = stronger.text(option.name)) values_[option.name] = *value;
  }
}

}  // namespace residua
