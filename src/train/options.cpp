#include "train/options.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/text.h"
#include "train/limits.h"

namespace residua {
namespace {

template <class T>
using Field = std::optional<T> RunConfig::*;

/// An option's value, before it has a name. `read` returns the value or throws the complaint.
template <class T, class Read, class Write>
Option value_of(Field<T> field, std::string_view placeholder, const Read& read,
                const Write& write) {
  Option option;
  option.placeholder = placeholder;
  option.parse = [=](RunConfig& config, std::string_view text, std::string_view where) {
    try {
      config.*field = read(text);
    } catch (const Error& complaint) {
      fail_usage("{} {}: {}", where, text.empty() ? "\"\"" : text, complaint.what());
    }
  };
  option.print = [=](const RunConfig& config) -> std::optional<std::string> {
    if (const std::optional<T>& value = config.*field) return std::string(write(*value));
    return std::nullopt;
  };
  return option;
}

const auto plainly = [](const auto& value) { return fmt::format("{}", value); };

Option text(Field<std::string> field, const char* placeholder) {
  const auto read = [](std::string_view given) {
    if (given.empty()) fail_usage("the value is empty. Give one, or leave the option out.");
    return std::string(given);
  };
  return value_of(field, placeholder, read, plainly);
}

Option integer(Field<Index> field, Index least, Index most) {
  const auto read = [=](std::string_view given) {
    const auto value = parse_integer(given);
    if (!value || *value < least || *value > most) {
      fail_usage("expected a whole number from {} to {}.", least, most);
    }
    return *value;
  };
  return value_of(field, "N", read, plainly);
}

Option real(Field<double> field, double most) {
  const auto read = [=](std::string_view given) {
    const auto value = parse_real(given);
    if (!value || *value < 0 || *value > most) {
      fail_usage("expected a number from 0 to {}, written as in 0.5 or 5e-4.", most);
    }
    return *value;
  };
  return value_of(field, "X", read, plainly);
}

template <class Enum, std::size_t count>
Option choice(Field<Enum> field, const std::array<std::string_view, count>& known) {
  const std::vector<std::string> names(known.begin(), known.end());
  const auto read = [=](std::string_view given) {
    const auto found = std::ranges::find(names, lowercase(trim(given)));
    if (found == names.end()) fail_usage("no such choice. {}", suggest(given, names));
    return static_cast<Enum>(found - names.begin());
  };
  return value_of(field, join(names, "|"), read,
                  [=](Enum value) { return names[static_cast<std::size_t>(value)]; });
}

Option toggle(Field<bool> field) {
  const auto read = [](std::string_view given) {
    const std::string word = lowercase(trim(given));
    if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
    if (word == "false" || word == "no" || word == "off" || word == "0") return false;
    fail_usage("expected true or false.");
  };
  return value_of(field, "", read, plainly);
}

std::vector<Option> declare_options() {
  using enum Task;
  using C = RunConfig;
  const std::vector every{train, bench, verify, eval, predict};
  const std::vector running{train, bench, eval, predict};
  const std::vector learning{train, bench};

  std::vector<Option> options;
  std::string group;
  const auto declare = [&](const char* name, const std::vector<Task>& tasks, Option option,
                           const char* help) {
    option.name = name;
    option.group = group;
    option.tasks = tasks;
    option.help = help;
    options.push_back(std::move(option));
  };

  group = "What";
  declare("model", running, text(&C::model, "NAME"),
          "resnet18, 34, 50, 101 or 152 (also with _v1 or _v2), resnext50_32x4d, wide_resnet50_2, "
          "or for small images resnet20, 32, 44, 56 or 110");
  declare("weights", running, text(&C::weights, "FILE"),
          "A safetensors file: ours, or a torchvision state_dict with --model");
  declare("data", {train, bench, eval}, text(&C::data, "PATH"),
          "IDX files, or a folder per class of JPEG and PNG images");
  declare("val-data", {train}, text(&C::val_data, "PATH"),
          "Validation images, if they are not under --data");
  declare("image-size", running, integer(&C::image_size, 1, max_image_side),
          "The side of the square that images are scaled to");
  declare("channels", learning, integer(&C::channels, 1, 3), "1 for grey or 3 for colour");
  declare("classes", learning, integer(&C::classes, 1, max_classes), "The number of outputs");
  declare("augment", learning, choice(&C::augment, augment_names), "How training images vary");
  declare("max-bad-images", running, integer(&C::max_bad_images, 0, max_steps),
          "Damaged images to skip in a split before stopping (default: 1% of it)");

  group = "How long";
  declare("epochs", {train}, integer(&C::epochs, 1, max_epochs), "Passes over the data");
  declare("steps", learning, integer(&C::steps, 1, max_steps),
          "Steps in all; in bench, the timed ones");
  declare("untimed-steps", {bench}, integer(&C::untimed_steps, 0, max_steps),
          "Steps before the clock starts; one always runs, to check the kernels");

  group = "Recipe";
  declare("batch-size", running, integer(&C::batch_size, 1, max_batch_size),
          "Images per step and process");
  declare("global-batch-size", running, integer(&C::global_batch_size, 1, max_batch_size),
          "Images per step over all processes");
  declare("optimizer", learning, choice(&C::optimizer, optimizer_names), "The update rule");
  declare("lr", learning, real(&C::lr, 1e38), "The peak learning rate, used as given");
  declare("momentum", learning, real(&C::momentum, 1), "Default: 0.9");
  declare("weight-decay", learning, real(&C::weight_decay, 1e38), "On every parameter");
  declare("schedule", {train}, choice(&C::schedule, decay_names), "Default: cosine");
  declare("warmup-epochs", {train}, real(&C::warmup_epochs, max_epochs),
          "Default: a tenth of the run, at most 5");
  declare("seed", {train, bench}, integer(&C::seed, 0, std::numeric_limits<Index>::max()),
          "Decides the first weights, the order and the augmentation (default: 1)");
  declare("forward-only", {bench}, toggle(&C::forward_only), "Time inference, not training");

  group = "Where";
  declare("device", every, choice(&C::device, device_names), "Default: auto");
  declare("precision", every, choice(&C::precision, precision_names), "Default: fp32");
  declare("threads", every, integer(&C::threads, 1, max_threads),
          "Default: every core that this process is allowed");
  declare("deterministic", every, toggle(&C::deterministic),
          "Choose no kernel by timing, and none whose sums vary");

  declare("plan-for", {verify}, text(&C::plan_for, "CHIP"),
          "Run nothing; build cuDNN's plans for every model on a chip such as sm_90");

  group = output_group;
  declare("out", {train}, text(&C::out, "DIR"), "Default: a new folder under runs/");
  declare("json", every, text(&C::json, "FILE|-"), "Also write the result as JSON");
  declare("profile", {bench}, toggle(&C::profile), "Show time and GFLOP/s per operation");
  declare("logits", {predict}, toggle(&C::logits), "Put every class's logit in the JSON");
  return options;
}

}  // namespace

bool Option::applies_to(Task task) const { return std::ranges::count(tasks, task) > 0; }

const std::vector<Option>& all_options() {
  static const std::vector<Option> options = declare_options();
  return options;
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
  // Each of these pairs says one thing in two ways, so setting either replaces both.
  if (stronger.batch_size || stronger.global_batch_size) {
    config.batch_size = config.global_batch_size = std::nullopt;
  }
  if (stronger.epochs || stronger.steps) config.epochs = config.steps = std::nullopt;
  for (const Option& option : all_options()) {
    if (const auto value = option.print(stronger)) option.parse(config, *value, option.name);
  }
}

}  // namespace residua
