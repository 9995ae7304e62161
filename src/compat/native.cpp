#include "compat/native.h"

#include <cmath>

#include "base/text.h"
#include "train/limits.h"
#include "train/options.h"

namespace residua::compat {
namespace {

/// The shortest number of epochs that rounds to the steps.
double epochs_for(Index steps, Index steps_per_epoch) {
  const auto length = static_cast<double>(steps_per_epoch);
  for (Index power = 1;; power *= 10) {
    const auto scale = static_cast<double>(power);
    const double epochs = std::round(static_cast<double>(steps) / length * scale) / scale;
    if (std::llround(epochs * length) == steps || power > steps_per_epoch) return epochs;
  }
}

const char* command_for(Task task) {
  if (task == Task::bench) return "bench";
  if (task == Task::eval) return "eval";
  if (task == Task::predict) return "predict";
  return task == Task::export_model ? "export" : "train";
}

}  // namespace

void NativeCommand::set_text(const std::string& option, const std::string& value,
                             const std::string& source) {
  option_named(option, "").parse(config_, value, source.empty() ? "--" + option : source);
  if (!source.empty()) sources_["--" + option] = source;
}

void NativeCommand::set_all(std::string_view flags) {
  const std::vector<std::string_view> parts = split(flags, ' ');
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    const std::string option(part->substr(2));
    set_text(option, option_named(option, "").placeholder.empty() ? "true" : std::string(*++part),
             "");
  }
}

void NativeCommand::set_warmup(const RatePlan& plan, const std::string& source) {
  set("lr", tidy(plan.peak), source);
  set("warmup-epochs", epochs_for(plan.warmup_steps, plan.steps_per_epoch));
  set("tensorflow-schedule", true);
}

void NativeCommand::set_rates(const RatePlan& plan, const std::string& source) {
  std::map<Index, double> changes;
  for (const auto& [step, rate] : plan.changes)
    changes[std::max(step, plan.warmup_steps)] = tidy(rate);
  RatePlan start = plan;
  if (changes.contains(0)) start.peak = changes[0];
  set_warmup(start, source);
  std::vector<double> epochs;
  std::vector<double> rates;
  for (const auto& [step, rate] : changes) {
    // No run is so long.
    if (step > max_epochs * plan.steps_per_epoch) break;
    if (rate == (rates.empty() ? tidy(start.peak) : rates.back())) continue;
    // A milestone is the last step before the change, and cannot be at exactly zero.
    epochs.push_back(std::max(epochs_for(step - 1, plan.steps_per_epoch), 1e-6));
    rates.push_back(rate);
  }
  set("schedule", rates.empty() ? "constant" : "step");
  if (rates.empty()) return;
  set("decay-epochs", epochs);
  set("decay-rates", rates);
}

void NativeCommand::override_with(RunConfig stronger) {
  for (const Option& option : all_options()) {
    if (!option.applies_to(task_)) option.clear(stronger);
    if (option.print(stronger)) sources_.erase("--" + option.name);
  }
  if (stronger.out) config_.no_save.reset();
  override_config(config_, stronger);
}

std::string NativeCommand::words() const {
  Words words{command_for(task_)};
  for (const Option& option : all_options()) {
    const auto value = option.print(config_);
    if (!value || (option.placeholder.empty() && value == "false")) continue;
    words.push_back("--" + option.name);
    if (value->starts_with('-') && value->size() > 1) {
      words.back() += "=" + *value;
    } else if (!option.placeholder.empty()) {
      words.push_back(*value);
    }
  }
  return shell_line(words);
}

std::string NativeCommand::in_tools_terms(const std::string& message) const {
  Words words;
  for (const std::string_view word : split(message, ' ')) {
    const std::size_t end = std::min(word.find_first_of(".,:;"), word.size());
    const auto source = sources_.find(std::string(word.substr(0, end)));
    words.push_back(source == sources_.end() ? std::string(word)
                                             : source->second + std::string(word.substr(end)));
  }
  return join(words, " ");
}

double tidy(double rate) { return parse_real(fmt::format("{:.12g}", rate)).value_or(rate); }

std::string shell_line(const Words& words) {
  Words quoted;
  for (const std::string& word : words) quoted.push_back(shell_word(word));
  return join(quoted, " ");
}

}  // namespace residua::compat
