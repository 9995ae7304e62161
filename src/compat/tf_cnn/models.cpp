#include "compat/tf_cnn/models.h"

#include <algorithm>

#include "base/text.h"
#include "config/settings.h"
#include "data/layout/containers.h"

namespace residua::compat::tf_cnn {
namespace {

using Family = ModelChoice::Family;

std::map<std::string, ModelChoice> models_for(const DataSet& data) {
  std::map<std::string, ModelChoice> models{
      {"trivial", {"trivial", Family::other, data.is_cifar() ? 32 : 227, 32}}};
  if (data.is_cifar()) {
    for (const int layers : {20, 32, 44, 56, 110}) {
      for (const char* version : {"", "_v2"}) {
        const std::string name = fmt::format("resnet{}{}", layers, version);
        models[name] = {"tf_" + name, Family::cifar_resnet, 32, 128};
      }
    }
    return models;
  }
  models["resnet50_v1.5"] = {"tf_resnet50", Family::resnet, 224, 64};
  for (const int layers : {50, 101, 152}) {
    const std::string name = fmt::format("resnet{}", layers);
    models[name] = {"tf_" + name + "_v1", Family::resnet, 224, layers == 50 ? 64 : 32};
    models[name + "_v2"] = {"tf_" + name + "_v2", Family::resnet, 224, layers == 50 ? 64 : 32};
  }
  for (const int layers : {18, 34, 50, 101, 152, 200}) {
    for (const char* version : {"", "_v2"}) {
      const std::string name = fmt::format("official_resnet{}{}", layers, version);
      models[name] = {name, Family::official_resnet, 224, layers == 50 ? 128 : 32};
    }
  }
  for (const char* name : {"vgg11", "vgg16", "vgg19"})
    models[name] = {name, Family::other, 224, 64};
  models["alexnet"] = {"alexnet", Family::other, 227, 512};
  models["googlenet"] = {"googlenet", Family::other, 224, 32};
  for (const char* name : {"inception3", "inception4"})
    models[name] = {name, Family::inception, 299, 32};
  return models;
}

/// Converts epochs to steps as the tool does, for which an epoch is not a whole number of steps.
struct EpochClock {
  double steps_per_epoch;

  [[nodiscard]] Index steps_in(double epochs) const {
    return static_cast<Index>(steps_per_epoch * epochs);
  }
};

void plan_default_rate(RatePlan& plan, Flags& flags, Family family, EpochClock clock,
                       double global_batch) {
  plan.peak = 0.005;
  if (family == Family::cifar_resnet) {
    plan.peak = 0.1;
    for (const auto& [epoch, rate] : {std::pair(82, 0.01), {123, 0.001}, {300, 0.0002}})
      plan.changes[epoch * plan.steps_per_epoch + 1] = rate;
  }
  if (family != Family::resnet && family != Family::official_resnet) return;
  plan.peak = 0.1 * global_batch / 256;
  if (family == Family::resnet) {
    const double summed =
        flags.text("variable_update") == "replicated" ? flags.number("num_gpus") : 1;
    plan.peak = flags.real("resnet_base_lr").value_or(0.128) / summed * global_batch / 256;
    plan.warmup_steps = clock.steps_in(5);
  }
  double rate = plan.peak;
  for (const int epoch : {30, 60, 80, 90}) plan.changes[clock.steps_in(epoch) + 1] = rate /= 10;
}

void plan_piecewise_rate(RatePlan& plan, Flags& flags, EpochClock clock) {
  constexpr const char* name = "piecewise_learning_rate_schedule";
  for (const char* other : {"init_learning_rate", "num_epochs_per_decay",
                            "learning_rate_decay_factor", "minimum_learning_rate"}) {
    if (flags.real(other) > 0)
      flags.reject(other, fmt::format("--{} gives all rates. Keep one.", name));
  }
  const std::string text = "0;" + flags.text(name).value();
  const std::vector<std::string_view> pieces = split(text, ';');
  Index last = -1;
  for (std::size_t i = 0; i < pieces.size(); i += 2) {
    const Index epoch = parse_integer(trim(pieces[i])).value_or(-1);
    const double rate = i + 1 < pieces.size() ? parse_real(trim(pieces[i + 1])).value_or(-1) : -1;
    if (epoch <= last || epoch > max_epochs || rate < 0)
      flags.reject(name, "expected rates with rising whole epochs between, as in 0.1;30;0.01.");
    plan.changes[clock.steps_in(static_cast<double>(last = epoch))] = rate;
  }
  plan.peak = plan.changes[0];
}

}  // namespace

DataSet data_set_of(Flags& flags) {
  std::string name = "imagenet";
  const auto folder = flags.text("data_dir");
  if (flags.text("data_name")) {
    name = flags.choice("data_name", {"imagenet", "cifar10"});
  } else if (folder && folder->find("imagenet") == std::string::npos &&
             (folder->find("cifar10") != std::string::npos ||
              holds_containers(*folder, ContainerFormat::cifar))) {
    name = "cifar10";
  }
  return name == "cifar10" ? DataSet{name, 50'000, 10'000, 11}
                           : DataSet{name, 1'281'167, 50'000, 1001};
}

ModelChoice model_of(Flags& flags, const DataSet& data) {
  const std::map<std::string, ModelChoice> models = models_for(data);
  const auto found = models.find(flags.text("model").value_or(""));
  if (found != models.end()) return found->second;
  Words names;
  for (const auto& entry : models) names.push_back(entry.first);
  flags.reject("model",
               fmt::format("Residua does not have this model for --data_name={}. It has {}.",
                           data.name, join(names, ", ")));
}

void set_learning_rate(NativeCommand& command, Flags& flags, const ModelChoice& model,
                       const DataSet& data, Index global_batch) {
  const EpochClock clock{static_cast<double>(data.training_images) /
                         static_cast<double>(global_batch)};
  RatePlan plan{std::max<Index>(clock.steps_in(1), 1)};
  command.set("steps-per-epoch", plan.steps_per_epoch);
  const bool piecewise = flags.text("piecewise_learning_rate_schedule").has_value();
  const auto initial = flags.real("init_learning_rate");
  if (piecewise) {
    plan_piecewise_rate(plan, flags, clock);
  } else if (initial) {
    plan.peak = *initial;
  } else {
    plan_default_rate(plan, flags, model.family, clock, static_cast<double>(global_batch));
  }
  if (piecewise || initial)
    plan.warmup_steps =
        clock.steps_in(flags.number("num_learning_rate_warmup_epochs", 0, max_epochs));
  command.set_rates(plan, "--init_learning_rate");
  if (!initial || flags.number("num_epochs_per_decay") == 0 ||
      flags.number("learning_rate_decay_factor") == 0)
    return;
  command.set_all("--schedule exponential --staircase");
  const Index period =
      std::max<Index>(clock.steps_in(flags.number("num_epochs_per_decay", 0, max_epochs)), 1);
  command.set("decay-epochs",
              static_cast<double>(period) / static_cast<double>(plan.steps_per_epoch),
              "--num_epochs_per_decay");
  command.take("decay-factor", flags, "learning_rate_decay_factor");
  command.take("final-lr", flags, "minimum_learning_rate");
}

}  // namespace residua::compat::tf_cnn
