#include "train/options.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace residua {

bool Option::applies_to(Task task) const { return std::ranges::count(tasks, task) > 0; }

bool Option::has_effect(const RunConfig& config) const {
  return owner.empty() ||
         std::ranges::count(owner_values, option_named(owner, "").print(config)) > 0;
}

void check_options_have_effect(const RunConfig& config) {
  for (const Option& option : all_options()) {
    if (!option.print(config) || option.has_effect(config)) continue;
    fail_usage("--{} belongs to --{} {}. Choose that, or leave it out.", option.name, option.owner,
               join(option.owner_values, " or "));
  }
}

const Option& option_named(std::string_view name, std::string_view where) {
  std::string dashed = lowercase(name);
  std::ranges::replace(dashed, '_', '-');
  std::vector<std::string> names;
  for (const Option& option : all_options()) {
    if (option.name == dashed) return option;
    names.push_back(option.name);
  }
  fail_usage("{} {}: no such option. {}", where, name, suggest(dashed, names));
}

void override_config(RunConfig& config, const RunConfig& stronger) {
  const RunConfig weaker = config;
  // Each of these pairs says one thing in two ways, so setting either replaces both.
  if (stronger.batch_size || stronger.auto_batch_size || stronger.global_batch_size) {
    config.batch_size = config.global_batch_size = std::nullopt;
    config.auto_batch_size = false;
  }
  if (stronger.val_data || stronger.val_split) {
    config.val_data.reset();
    config.val_split.reset();
  }
  if (stronger.epochs || stronger.steps) config.epochs = config.steps = std::nullopt;
  for (const Option& option : all_options()) {
    // An owner comes before its options, and so is settled by now.
    if (!option.has_effect(config) && option.has_effect(weaker)) option.clear(config);
    if (const auto value = option.print(stronger)) option.parse(config, *value, option.name);
  }
}

}  // namespace residua
