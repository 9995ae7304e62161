#include "compat/classifier/translate.h"

#include "base/error.h"
#include "config/settings.h"
#include "data/layout/containers.h"
#include "data/open.h"

namespace residua::compat::classifier {
namespace {

class Translator {
 public:
  Translator(Flags& params, std::optional<std::string> data_dir, const ToolContext& context,
             Words& notices)
      : params_(params),
        data_dir_(std::move(data_dir)),
        context_(context),
        notices_(notices),
        intel_patch_(assumes_intel_patch(params, context.ranks)) {}

  NativeCommand translate() {
    command_.set_all("--model keras_resnet50 --train-accuracy --loss-with-decay");
    choose_precision();
    choose_images();
    choose_normalisation();
    choose_length();
    choose_validation();
    choose_optimizer();
    choose_rate();
    return command_;
  }

 private:
  // These return the full path of a key in one section of the configuration.
  static std::string training(const char* key) { return std::string("train_dataset.") + key; }
  static std::string validation(const char* key) {
    return std::string("validation_dataset.") + key;
  }
  static std::string optimizer(const char* key) { return std::string("model.optimizer.") + key; }
  static std::string rate(const char* key) { return std::string("model.learning_rate.") + key; }

  Index count_or(const std::string& key, Index inferred) {
    return params_.text(key).value_or("infer") == "infer" ? inferred : params_.count(key);
  }

  /// Returns the batch size of one rank.
  Index batch_of(const std::string& section) {
    const std::string key = section + "batch_size";
    const Index batch = params_.count(key, 1, max_batch_size);
    const Index devices =
        params_.on(section + "use_per_replica_batch_size") ? 1 : devices_of(params_);
    if (batch % devices != 0)
      params_.reject(key,
                     fmt::format("does not divide among {} devices. Choose a multiple.", devices));
    return batch / devices;
  }

  /// Returns the path for --data or --val-data.
  std::string source_of(const std::string& section, const std::string& usual_split) {
    const std::string builder =
        params_.choice(section + "builder", {"records", "tfds", "synthetic"});
    const std::string name = params_.text(section + "name").value_or("");
    const std::string split = params_.text(section + "split").value_or("");
    if (builder == "synthetic") return synthetic_name;
    if (!data_dir_)
      fail_usage("--data_dir is missing.",
                 Remedy("Give the folder of the {} builder's files.", builder));
    const std::filesystem::path folder = *data_dir_;
    std::error_code ignored;
    if (builder == "tfds") {
      if (split != usual_split)
        params_.reject(section + "split", fmt::format("only {} can be read here.", usual_split));
      return std::filesystem::is_directory(folder / name, ignored) ? folder / name : folder;
    }
    const bool plain = split == usual_split && !holds_containers(folder, ContainerFormat::tfds);
    return plain ? folder : folder / (split + "*");
  }

  void choose_precision() {
    const std::string type = params_.choice(
        training("dtype"), {"float32", "fp32", "float16", "fp16", "bfloat16", "bf16"});
    const bool half = type == "float16" || type == "fp16";
    std::string precision = type[0] == 'b' ? "bf16" : "fp32";
    if (half) precision = "fp16";
    set_device(command_, *context_.device, precision);
    if (params_.find(validation("dtype"))->value == type)
      std::ignore = params_.text(validation("dtype"));
    if (!half || params_.text("runtime.loss_scale") == "dynamic") {
      if (half) command_.set("loss-scale-interval", 2000);
      return;
    }
    command_.set("loss-scale", params_.real("runtime.loss_scale").value_or(128),
                 "runtime.loss_scale");
    command_.set("loss-scale-interval", 0);
  }

  void choose_images() {
    const Index side = count_or(training("image_size"), 224);
    command_.set("image-size", side, training("image_size"));
    if (count_or(training("num_channels"), 3) != 3)
      params_.reject(training("num_channels"), "the model takes 3.");
    const Index labels = count_or(training("num_classes"), 1000);
    const char* outputs = "model.model_params.num_classes";
    command_.set("classes", params_.given(outputs) ? params_.count(outputs) : labels, outputs);
    source_ = source_of("train_dataset.", "train");
    command_.set("data", source_, "--data_dir");
    command_.take("label-smoothing", params_, "model.loss.label_smoothing");
    if (source_ == synthetic_name) return;
    command_.set_all(
        "--channels 3 --ignore-exif --ram-cache 0 --augment imagenet --crop-area 0.1,1 "
        "--crop-aspect 0.75,1.33");
    command_.set("crop-ratio", static_cast<double>(side) / static_cast<double>(side + 32));
    if (!params_.text(training("augmenter.name"))) return;
    std::ignore = params_.choice(training("augmenter.name"), {"randaugment"});
    command_.set("auto-augment", "rand");
    command_.set("rand-ops",
                 params_.integer(training("augmenter.params.num_layers"), 1, 10).value_or(2));
    // The trainer's magnitudes end at 10, and ours at 30.
    command_.set(
        "rand-magnitude",
        std::llround(3 * params_.real(training("augmenter.params.magnitude"), 0, 10).value_or(10)));
  }

  void choose_normalisation() {
    const PixelStatistics imagenet;
    constexpr std::array keras_mean{123.68, 116.78, 103.94};
    const bool rescale = params_.on("model.model_params.rescale_inputs");
    const bool standardize = params_.on(training("standardize"));
    std::vector<double> means;
    std::vector<double> deviations;
    for (std::size_t c = 0; c < 3; ++c) {
      const double deviation = standardize ? imagenet.deviation.at(c) : 1.0 / 255;
      means.push_back((params_.on(training("mean_subtract")) ? imagenet.mean.at(c) : 0) +
                      (rescale ? keras_mean.at(c) / 255 * deviation : 0));
      deviations.push_back(deviation);
    }
    command_.set("mean", means);
    command_.set("std", deviations);
    if (rescale)
      notices_.emplace_back(
          "model.model_params.rescale_inputs: its factor of 255 is left out, as the first batch "
          "norm undoes it.");
  }

  void choose_length() {
    const Index batch = batch_of("train_dataset.");
    command_.set("batch-size", batch, training("batch_size"));
    global_batch_ = batch * context_.ranks;
    steps_per_epoch_ = params_.integer("train.steps", 0, max_steps).value_or(0);
    if (steps_per_epoch_ == 0) {
      Index images = count_or(training("num_examples"), 0);
      if (images == 0)
        images =
            source_ == synthetic_name ? 1'281'167 : open_for_training(source_).train.value().size();
      steps_per_epoch_ = std::max<Index>(
          intel_patch_ ? divide_up(images, global_batch_) : images / global_batch_, 1);
    }
    command_.set("steps-per-epoch", steps_per_epoch_, "train.steps");
    command_.set("epochs", params_.count("train.epochs"), "train.epochs");
  }

  void choose_validation() {
    if (params_.on("evaluation.skip_eval")) {
      if (source_ != synthetic_name) command_.set("val-images", 0);
      return;
    }
    for (const char* key : {"mean_subtract", "standardize"}) {
      if (params_.on(validation(key)) != params_.on(training(key)))
        params_.reject(validation(key), "differs from train_dataset's. Make them the same.");
    }
    // Validation always uses the training's values of these keys. Reading one that agrees spares it
    // a notice.
    for (const char* key : {"image_size", "num_channels", "num_classes"}) {
      if (params_.find(validation(key))->value == params_.text(training(key)))
        std::ignore = params_.text(validation(key));
    }
    const std::string source = source_of("validation_dataset.", "validation");
    if (source != source_ || source == synthetic_name)
      command_.set("val-data", source, "--data_dir");
    command_.take("eval-every", params_, "evaluation.epochs_between_evals");
    // With Intel's patch, the steps are each rank's, and all ranks score the same images.
    const Index steps = params_.integer("evaluation.steps", 0, max_steps).value_or(0);
    const Index batch = batch_of("validation_dataset.") * devices_of(params_);
    const Index images = steps > 0 ? steps * batch : count_or(validation("num_examples"), 0);
    if (images > 0) command_.set("val-images", images, "evaluation.steps");
  }

  void choose_optimizer() {
    const std::string name =
        params_.choice(optimizer("name"), {"momentum", "sgd", "rmsprop", "adam", "lars"});
    const double l2 = params_.on("model.model_params.use_l2_regularizer") ? 2e-4 : 0;
    command_.set("optimizer", name == "momentum" ? "sgd" : name);
    command_.set("no-decay", name == "lars" ? "norm,bias" : "norm");
    command_.set("weight-decay", l2);
    if (const auto decay = params_.real(optimizer("moving_average_decay")); decay > 0)
      command_.set("ema", decay, optimizer("moving_average_decay"));
    if (name == "adam") {
      command_.set("tensorflow-epsilon", true);
      command_.take("momentum", params_, optimizer("beta_1"));
      command_.take("beta2", params_, optimizer("beta_2"));
    } else {
      const double momentum = name == "sgd" ? 0 : params_.real(optimizer("momentum")).value_or(0);
      command_.set("momentum", momentum, optimizer("momentum"));
      command_.set("lr-in-momentum", true);
      if (name == "rmsprop") {
        command_.set("tensorflow-epsilon", momentum > 0);
        command_.take("beta2", params_, optimizer("decay"));
      } else if (params_.on(optimizer("nesterov"))) {
        command_.set("nesterov", true);
      }
    }
    if (name == "momentum" || name == "sgd") return;
    const double epsilon = params_.real(optimizer("epsilon")).value_or(0);
    command_.set("epsilon", epsilon > 0 ? epsilon : 1e-7);
    if (name != "lars") return;
    command_.set("weight-decay", params_.number(optimizer("weight_decay")));
    command_.set("l2", l2);
  }

  [[nodiscard]] Index steps_in(double epochs) const {
    return std::llround(epochs * static_cast<double>(steps_per_epoch_));
  }

  double scaled_rate() {
    const double scale = intel_patch_ ? 0 : params_.real(rate("scale_by_batch_size")).value_or(0);
    return params_.number(rate("initial_lr")) *
           (scale > 0 ? scale * static_cast<double>(global_batch_) : 1);
  }

  void choose_rate() {
    const std::string name = params_.choice(
        rate("name"), {"stepwise", "exponential", "cosine_with_warmup", "polynomial"});
    const auto warmup = params_.real(rate("warmup_epochs"), 0, max_epochs);
    RatePlan plan{steps_per_epoch_, 0, steps_in(warmup.value_or(0))};
    if (name == "stepwise") {
      plan.peak = scaled_rate();
      plan.changes = plateaus();
      command_.set_rates(plan, rate("initial_lr"));
      return;
    }
    if (name == "exponential") {
      plan.peak = scaled_rate();
      command_.set("schedule", name);
      command_.set("decay-epochs", params_.number(rate("decay_epochs")), rate("decay_epochs"));
      command_.set("decay-factor", params_.number(rate("decay_rate")), rate("decay_rate"));
      command_.set("staircase", params_.on(rate("staircase")));
    } else if (name == "polynomial") {
      const double usual_peak = global_batch_ < 32768 ? 25 : 31.2;
      plan.peak =
          params_.real(rate("initial_lr")).value_or(global_batch_ < 16384 ? 10 : usual_peak);
      plan.warmup_steps = steps_in(warmup.value_or(global_batch_ < 32768 ? 5 : 25));
      command_.set_all("--schedule polynomial --final-lr 1e-4");
    } else {
      plan.peak = 0.1 * static_cast<double>(global_batch_) / 256;
      command_.set("schedule", "cosine");
    }
    command_.set_warmup(plan, rate("initial_lr"));
  }

  /// Returns the stepwise schedule's rate from each step at which it changes.
  std::map<Index, double> plateaus() {
    const std::vector<double> boundaries = params_.reals(rate("boundaries"), max_epochs);
    const std::vector<double> multipliers = params_.reals(rate("multipliers"));
    if (multipliers.size() != boundaries.size() + 1)
      params_.reject(rate("multipliers"), "expected one more than there are boundaries.");
    // The boundaries count in epochs of examples_per_epoch images, whatever train.steps says.
    const Index steps = params_.count(rate("examples_per_epoch")) / global_batch_;
    std::map<Index, double> changes;
    for (std::size_t i = 0; i < multipliers.size(); ++i) {
      const Index first =
          i == 0 ? 0 : static_cast<Index>(boundaries[i - 1] * static_cast<double>(steps)) + 1;
      changes[first] = multipliers[i] * static_cast<double>(global_batch_);
    }
    return changes;
  }

  Flags& params_;
  std::optional<std::string> data_dir_;
  ToolContext context_;
  Words& notices_;
  bool intel_patch_;
  NativeCommand command_{Command::train};
  std::string source_;
  Index global_batch_ = 0;
  Index steps_per_epoch_ = 0;
};

}  // namespace

Index devices_of(Flags& params) {
  const std::string strategy =
      params.choice("runtime.distribution_strategy", {"mirrored", "one_device", "off", "horovod"});
  const Index gpus = params.integer("runtime.num_gpus", 0, 1000).value_or(0);
  return strategy == "mirrored" ? std::max<Index>(gpus, 1) : 1;
}

bool assumes_intel_patch(Flags& params, Index ranks) {
  return ranks > devices_of(params) || params.text("model.optimizer.name") == "lars" ||
         params.text("model.learning_rate.name") == "polynomial";
}

NativeCommand translate_params(Flags& params, const std::optional<std::string>& data_dir,
                               const ToolContext& context, Words& notices) {
  return Translator(params, data_dir, context, notices).translate();
}

}  // namespace residua::compat::classifier
