#include "compat/native.h"

#include <cmath>

#include "base/text.h"

namespace residua::compat {
namespace {

/// Returns the number of epochs with the fewest decimals that rounds to `steps`.
double epochs_for(Index steps, Index steps_per_epoch) {
  const auto length = static_cast<double>(steps_per_epoch);
  for (Index power = 1;; power *= 10) {
    const auto scale = static_cast<double>(power);
    const double epochs = std::round(static_cast<double>(steps) / length * scale) / scale;
    if (std::llround(epochs * length) == steps || power > steps_per_epoch) return epochs;
  }
}

const char* command_name(Command command) {
  if (command == Command::bench) return "bench";
  if (command == Command::eval) return "eval";
  if (command == Command::predict) return "predict";
  return command == Command::export_model ? "export" : "train";
}

}  // namespace

void NativeCommand::set_text(const std::string& option, const std::string& value,
                             const std::string& source) {
  if (!source.empty()) spellings_[option] = source;
  set_from(request_, option, value, source.empty() ? "--" + option : source);
}

void NativeCommand::set_all(std::string_view flags) {
  const std::vector<std::string_view> parts = split(flags, ' ');
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    const std::string option(part->substr(2));
    set_text(option, option_named(option).is_switch() ? "true" : std::string(*++part), "");
  }
}

void NativeCommand::set_warmup(const RatePlan& plan, const std::string& source) {
  set("lr", round_rate(plan.peak), source);
  set("warmup-epochs", epochs_for(plan.warmup_steps, plan.steps_per_epoch));
  set("tensorflow-schedule", true);
}

void NativeCommand::set_rates(const RatePlan& plan, const std::string& source) {
  std::map<Index, double> changes;
  for (const auto& [step, rate] : plan.changes)
    changes[std::max(step, plan.warmup_steps)] = round_rate(rate);
  RatePlan start = plan;
  if (changes.contains(0)) start.peak = changes[0];
  set_warmup(start, source);
  std::vector<double> epochs;
  std::vector<double> rates;
  for (const auto& [step, rate] : changes) {
    // No run lasts long enough to reach this change.
    if (step > max_epochs * plan.steps_per_epoch) break;
    if (rate == (rates.empty() ? round_rate(start.peak) : rates.back())) continue;
    // A milestone is the last step before the change, and cannot be at exactly zero.
    epochs.push_back(std::max(epochs_for(step - 1, plan.steps_per_epoch), 1e-6));
    rates.push_back(rate);
  }
  set("schedule", rates.empty() ? "constant" : "step");
  if (rates.empty()) return;
  set("decay-epochs", epochs);
  set("decay-rates", rates);
}

void NativeCommand::override_with(Request stronger) {
  for (const Option& option : all_options()) {
    if (!option.applies_to(command())) stronger.erase(option.name);
    if (stronger.has(option.name)) spellings_.erase(option.name);
  }
  if (stronger.has("out")) request_.erase("no-save");
  request_.override_with(stronger);
}

std::string NativeCommand::words() const {
  Words words{command_name(command())};
  for (const Option& option : all_options()) {
    const auto value = request_.text(option.name);
    if (!value || (option.is_switch() && value == "false")) continue;
    words.push_back("--" + option.name);
    if (value->starts_with('-') && value->size() > 1) {
      words.back() += "=" + *value;
    } else if (!option.is_switch()) {
      words.push_back(*value);
    }
  }
  return shell_line(words);
}

void set_from(Request& request, const std::string& option, const std::string& value,
              const std::string& source) try {
  request.set(option, value);
} catch (const Error& error) {
  raise_respelled(error, {{problem_of(error).subject.option, source}});
}

double round_rate(double rate) { return parse_real(fmt::format("{:.12g}", rate)).value_or(rate); }

std::string shell_line(const Words& words) {
  Words quoted;
  for (const std::string& word : words) quoted.push_back(shell_word(word));
  return join(quoted, " ");
}

}  // namespace residua::compat
