#include "compat/tf_cnn/translate.h"

#include <cmath>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "compat/tf_cnn/models.h"
#include "config/settings.h"
#include "train/claimed_folder.h"

namespace residua::compat::tf_cnn {
namespace {

constexpr std::array evaluation_flags{
    "eval_during_training_every_n_steps", "eval_during_training_every_n_epochs",
    "eval_during_training_at_specified_steps", "eval_during_training_at_specified_epochs"};

Mode mode_of(Flags& flags) {
  const auto evaluations = std::ranges::count_if(
      evaluation_flags, [&](const char* name) { return flags.text(name).has_value(); });
  if (evaluations + (flags.on("eval") ? 1 : 0) + (flags.on("forward_only") ? 1 : 0) > 1) {
    fail_usage(
        "--eval, --forward_only and each of the --eval_during_training flags exclude each other.",
        Remedy("Keep one."));
  }
  if (evaluations > 0) return Mode::training_and_evaluation;
  if (flags.given("stop_at_top_1_accuracy"))
    flags.reject("stop_at_top_1_accuracy",
                 "needs one of the --eval_during_training flags. Add it.");
  if (flags.on("eval")) return Mode::evaluation;
  return flags.on("forward_only") ? Mode::forward_only : Mode::training;
}

Command command_of(Mode mode) {
  if (mode == Mode::evaluation) return Command::eval;
  return mode == Mode::forward_only ? Command::bench : Command::train;
}

Index batches_for(double epochs, Index images, Index batch) {
  return divide_up(static_cast<Index>(epochs * static_cast<double>(images)), batch);
}

std::optional<std::string> newest_checkpoint_file(const std::string& folder) {
  const std::set<Index> steps = RunFolder{folder}.checkpoint_steps();
  if (steps.empty()) return std::nullopt;
  return RunFolder{folder}.checkpoint(*steps.rbegin());
}

class Translator {
 public:
  Translator(Flags& flags, const ToolContext& context, Plan& plan, Words& notices)
      : flags_(flags),
        context_(context),
        plan_(plan),
        notices_(notices),
        data_(data_set_of(flags)),
        model_(model_of(flags, data_)),
        command_(command_of(plan.mode = mode_of(flags))) {}

  NativeCommand translate() {
    choose_batch();
    choose_device();
    choose_model_and_data();
    plan_.display_every = flags_.count("display_every");
    plan_.train_dir = flags_.text("train_dir");
    if (plan_.mode == Mode::evaluation) {
      choose_evaluation_alone();
    } else {
      choose_timing();
    }
    if (command_.command() == Command::train) {
      choose_optimizer();
      set_learning_rate(command_, flags_, model_, data_, global_batch());
      choose_saving();
      choose_evaluation_in_training();
    }
    write_heading();
    return command_;
  }

 private:
  [[nodiscard]] Index global_batch() const { return plan_.process_batch * plan_.workers; }

  void choose_batch() {
    if (const std::string update = flags_.text("variable_update").value_or("");
        update.starts_with("distributed_") || update.starts_with("collective_")) {
      flags_.reject("variable_update",
                    "there is no gRPC cluster. Use mpirun with --variable_update=horovod.");
    }
    variable_update_ = flags_.choice("variable_update",
                                     {"parameter_server", "replicated", "independent", "horovod"});
    devices_ = flags_.count("num_gpus");
    if (variable_update_ == "horovod" && devices_ > 1)
      flags_.reject("num_gpus", "each of Horovod's ranks has one device. Leave it out.");
    batch_ = flags_.count("batch_size", 0, max_batch_size);
    if (batch_ == 0) batch_ = model_.batch_size;
    if (plan_.mode == Mode::evaluation) batch_ = evaluation_batch();
    command_.set("batch-size", batch_, "--batch_size");
    plan_.process_batch = batch_ * devices_;
    plan_.workers = variable_update_ == "horovod" ? context_.ranks : 1;
    plan_.every_rank_prints = devices_ == 1;
    if (context_.ranks == 1 || command_.command() != Command::train) return;
    const bool copies = variable_update_ != "horovod" && devices_ == 1;
    if (copies)
      notices_.emplace_back(
          "without --variable_update=horovod, each rank trains a model of its own.");
    if (copies || variable_update_ == "independent") {
      command_.set("gradients", "own");
    } else if (variable_update_ != "parameter_server") {
      command_.set("gradients", "sum");
    }
  }

  Index evaluation_batch() {
    const Index given = flags_.count("eval_batch_size", 0, max_batch_size);
    return given > 0 ? given : batch_;
  }

  void choose_device() {
    const std::string device = lowercase(flags_.text("device").value_or(""));
    if (device != "cpu" && device != "gpu") flags_.reject("device", "expected cpu or gpu.");
    // A GPU that was asked for by name is never replaced: with none in sight, opening one fails.
    const bool demanded = device == "gpu" && flags_.given("device");
    const BackendEntry& gpu = context_.device->is_gpu ? *context_.device : preferred_gpu();
    gpu_ = demanded || (context_.device->is_gpu && device == "gpu");
    const bool half = flags_.on("use_fp16");
    set_device(command_, gpu_ ? gpu : backend_named("cpu"), half ? "fp16" : "fp32");
    if (const auto threads = flags_.integer("num_intra_threads", 0); threads > 0)
      command_.set("threads", threads, "--num_intra_threads");
    if (!half || command_.command() != Command::train) return;
    command_.take("loss-scale", flags_, "fp16_loss_scale");
    command_.set("loss-scale-interval", flags_.on("fp16_enable_auto_loss_scale")
                                            ? flags_.count("fp16_inc_loss_scale_every_n")
                                            : 0);
  }

  void choose_model_and_data() {
    command_.set("model", model_.native_name);
    command_.set("image-size", model_.image_size);
    command_.set_all("--mean 0.5 --std 0.5");
    const bool augments = plan_.mode != Mode::evaluation;
    if (augments) {
      command_.set("classes", data_.classes);
      command_.take("seed", flags_, "tf_random_seed");
    }
    const auto folder = flags_.text("data_dir");
    command_.set("data", folder.value_or(synthetic_name), "--data_dir");
    if (!folder) {
      scale_synthetic_images();
      return;
    }
    command_.set_all("--first-label 0 --ignore-exif");
    if (augments) command_.set("channels", 3);
    if (data_.is_cifar()) {
      command_.set("crop-ratio", 1);
      if (augments)
        command_.set_all(flags_.on("distortions") ? "--augment crop-flip --pad 4"
                                                  : "--augment none");
      return;
    }
    const auto side = static_cast<double>(model_.image_size);
    command_.set("crop-ratio", side / std::floor(1.145 * side));
    command_.set("interpolation", flags_.choice("resize_method", {"bilinear", "bicubic"}));
    if (!augments) return;
    command_.set_all("--augment imagenet --crop-area 0.1,1 --crop-aspect 0.75,1.33 --ram-cache 0");
    if (flags_.on("distortions")) command_.set_all("--color-jitter 0.5 --hue-jitter 0.2");
  }

  /// The tool feeds its noise unnormalised: a normal distribution of mean 127 and deviation 60, cut
  /// off at two deviations, which leaves one of 52.8. These statistics give our uniform noise the
  /// same.
  void scale_synthetic_images() {
    // These have no batch norm, and on such input their loss is NaN within a few steps.
    if (model_.native_name == "alexnet" || model_.native_name.starts_with("vgg")) return;
    const auto folder =
        command_.command() == Command::train ? flags_.text("train_dir") : std::nullopt;
    const auto earlier =
        folder ? newest_checkpoint({*folder}, [](const std::string& /*text*/) {}) : std::nullopt;
    // A run that version 0.1.0 began goes on with its normalised noise.
    if (earlier && read_card(earlier->file).preprocessing.statistics.mean.front() > 0) return;
    command_.set_all("--mean -0.197 --std 0.005488");
  }

  /// Returns the length that --num_batches or --num_epochs gives. With the `infix` "eval_", it
  /// reads --num_eval_batches or --num_eval_epochs.
  Index batches_from(const std::string& infix, Index images, Index batch) {
    const auto batches = flags_.integer("num_" + infix + "batches", 0, max_steps).value_or(0);
    const double epochs = flags_.real("num_" + infix + "epochs", 0, max_epochs).value_or(0);
    if (batches > 0 && epochs > 0)
      fail_usage("--num_{0}batches and --num_{0}epochs both give the length.", infix,
                 Remedy("Keep one."));
    if (epochs > 0) return std::max<Index>(batches_for(epochs, images, batch), 1);
    return batches > 0 ? batches : 100;
  }

  void choose_timing() {
    batches_ = batches_from("", data_.training_images, global_batch());
    const auto warmup = flags_.integer("num_warmup_batches", 0, max_steps);
    const Index tuning = warmup ? 1 : flags_.integer("autotune_threshold", 0, 1000).value_or(1);
    plan_.warmup_steps = warmup.value_or(std::max<Index>(10, 5 * tuning * tuning));
    plan_.ewma = flags_.real("display_perf_ewma", 0, 1).value_or(0);
    plan_.loss_name = flags_.choice("loss_type_to_report", {"total_loss", "base_loss"});
    plan_.shows_accuracy = flags_.on("print_training_accuracy") || plan_.mode == Mode::forward_only;
    command_.take("trace", flags_, "trace_file");
    if (plan_.mode == Mode::forward_only) {
      command_.set("forward-only", true);
      command_.set("steps", batches_, "--num_batches");
      command_.set("untimed-steps", plan_.warmup_steps = std::max<Index>(plan_.warmup_steps, 1));
      if (!plan_.train_dir) return;
      const auto weights = newest_checkpoint_file(*plan_.train_dir);
      command_.set("weights", weights, "--train_dir");
      if (!weights)
        notices_.emplace_back(
            "--train_dir: holds none of our checkpoints, so the weights are random.");
      return;
    }
    command_.set("steps", plan_.warmup_steps + batches_, "--num_batches");
    command_.set("train-accuracy", plan_.shows_accuracy);
    command_.set("loss-with-decay", plan_.loss_name == "total_loss");
  }

  void choose_optimizer() {
    const std::string name = flags_.choice("optimizer", {"sgd", "momentum", "rmsprop", "adam"});
    if (name == "rmsprop") {
      command_.set_all(
          "--optimizer rmsprop --lr-in-momentum --tensorflow-epsilon --first-square 1");
      command_.take("momentum", flags_, "rmsprop_momentum");
      command_.take("beta2", flags_, "rmsprop_decay");
      command_.take("epsilon", flags_, "rmsprop_epsilon");
    } else if (name == "adam") {
      command_.set_all("--optimizer adam --tensorflow-epsilon");
      command_.take("momentum", flags_, "adam_beta1");
      command_.take("beta2", flags_, "adam_beta2");
      command_.take("epsilon", flags_, "adam_epsilon");
    } else if (name == "momentum") {
      command_.set_all("--optimizer sgd --nesterov");
      command_.take("momentum", flags_, "momentum");
    } else {
      command_.set_all("--optimizer sgd --momentum 0");
    }
    command_.take("weight-decay", flags_, "weight_decay");
    if (model_.family != ModelChoice::Family::other) command_.set("no-decay", "norm");
    command_.take("clip-value", flags_, "gradient_clip");
  }

  void choose_saving() {
    if (!plan_.train_dir) {
      command_.set("no-save", true);
      return;
    }
    command_.set("out", plan_.train_dir, "--train_dir");
    command_.set("extend", true);
    const Index seconds = flags_.count("save_model_secs", 0);
    const Index steps = flags_.integer("save_model_steps", 0).value_or(0);
    if (seconds > 0 && steps > 0)
      fail_usage("--save_model_secs and --save_model_steps both say when to save.",
                 Remedy("Keep one."));
    if (seconds > 0)
      command_.set("checkpoint-every", fmt::format("{}s", seconds), "--save_model_secs");
    if (steps > 0) command_.set("checkpoint-every", steps, "--save_model_steps");
    const Index kept = flags_.count("max_ckpts_to_keep", 0, max_steps);
    command_.set("keep-checkpoints", kept == 0 ? keep_all : std::max<Index>(kept, 2));
    if (kept == 1)
      notices_.emplace_back("--max_ckpts_to_keep=1: two are kept, in case the newer is damaged.");
    const Index verbosity = flags_.count("summary_verbosity", 0, 3);
    if (verbosity > 0) plan_.summary_steps = flags_.count("save_summaries_steps", 0);
    if (verbosity > 1)
      notices_.emplace_back("--summary_verbosity: only scalars are written, as at level 1.");
  }

  /// Sets how many images are evaluated, and returns how many batches that makes for each rank.
  Index choose_evaluated_images() {
    const Index batch = evaluation_batch();
    const bool own_length = flags_.given("num_eval_batches") || flags_.given("num_eval_epochs");
    const Index batches =
        batches_from(own_length ? "eval_" : "", data_.validation_images, batch * context_.ranks);
    command_.set("val-images", batches * batch * context_.ranks, "--num_eval_batches");
    command_.set("val-repeat", true);
    plan_.eval_dir = flags_.text("eval_dir");
    return batches;
  }

  void choose_evaluation_alone() {
    if (!plan_.train_dir)
      fail_usage("--eval needs --train_dir.", Remedy("Give the folder that training saved in."));
    command_.set("weights",
                 newest_checkpoint_file(*plan_.train_dir)
                     .value_or(RunFolder{*plan_.train_dir}.last_weights()),
                 "--train_dir");
    batches_ = choose_evaluated_images();
    plan_.eval_interval = flags_.count("eval_interval_secs", 0);
  }

  void choose_evaluation_in_training() {
    if (plan_.mode == Mode::training) {
      if (flags_.text("data_dir")) command_.set("val-images", 0);
      return;
    }
    choose_evaluated_images();
    if (!flags_.text("data_dir")) command_.set("val-data", synthetic_name);
    command_.take("target-accuracy", flags_, "stop_at_top_1_accuracy");
    std::set<Index> steps{batches_};
    const auto step_at = [&](double epoch) {
      return batches_for(epoch, data_.training_images, global_batch());
    };
    const auto add_every = [&](const char* flag, const std::function<Index(double)>& step_of) {
      constexpr int most = 100'000;
      if (!flags_.text(flag)) return;
      const double interval = flags_.number(flag, 1e-6, 1e9);
      for (int times = 1; step_of(times * interval) < batches_; ++times) {
        if (times > most)
          flags_.reject(flag, fmt::format("would evaluate more than {} times. Raise it.", most));
        steps.insert(step_of(times * interval));
      }
    };
    add_every(evaluation_flags[0], [](double step) { return static_cast<Index>(step); });
    add_every(evaluation_flags[1], step_at);
    for (const double step : flags_.reals(evaluation_flags[2]))
      steps.insert(static_cast<Index>(step));
    for (const double epoch : flags_.reals(evaluation_flags[3], max_epochs))
      steps.insert(step_at(epoch));
    std::vector<double> after_warmup;
    for (const Index step : steps) {
      if (step > 0 && step <= batches_)
        after_warmup.push_back(static_cast<double>(plan_.warmup_steps + step));
    }
    command_.set("eval-at-steps", after_warmup, "--eval_during_training");
  }

  void write_heading() {
    const auto shown = [&](const char* name) { return python_value(*flags_.find(name)); };
    Words devices;
    for (Index i = 0; i < devices_ * plan_.workers; ++i) {
      devices.push_back(fmt::format("'{}/{}:{}'", variable_update_ == "horovod" ? "horovod" : "",
                                    gpu_ ? "gpu" : "cpu", i));
    }
    const Index images =
        plan_.mode == Mode::evaluation ? data_.validation_images : data_.training_images;
    const std::array modes{"training", "training + evaluation", "evaluation", "forward only"};
    const auto add = [&](const char* label, const auto& value) {
      plan_.heading.push_back(fmt::format("{:<13}{}", label, value));
    };
    plan_.heading.clear();
    add("TensorFlow:", fmt::format("none (Residua {})", program_version()));
    add("Model:", shown("model"));
    add("Dataset:", data_.name + (flags_.text("data_dir") ? "" : " (synthetic)"));
    add("Mode:", modes.at(static_cast<std::size_t>(plan_.mode)));
    add("SingleSess:", "False");
    add("Batch size:", fmt::format("{} global", global_batch()));
    add("", fmt::format("{} per device", batch_));
    add("Num batches:", batches_);
    add("Num epochs:",
        fmt::format("{:.2f}", static_cast<double>(batches_) * static_cast<double>(global_batch()) /
                                  static_cast<double>(images)));
    add("Devices:", "[" + join(devices, ", ") + "]");
    add("NUMA bind:", shown("use_numa_affinity"));
    add("Data format:", shown("data_format"));
    add("Optimizer:", shown("optimizer"));
    add("Variables:", variable_update_);
    if (variable_update_ == "replicated") add("AllReduce:", shown("all_reduce_spec"));
    if (variable_update_ == "horovod" && flags_.given("horovod_device"))
      add("Horovod on:", shown("horovod_device"));
    plan_.heading.emplace_back("==========");
  }

  Flags& flags_;
  ToolContext context_;
  Plan& plan_;
  Words& notices_;
  DataSet data_;
  ModelChoice model_;
  NativeCommand command_;
  std::string variable_update_;
  bool gpu_ = false;
  Index devices_ = 1;
  /// The batch size of one device.
  Index batch_ = 0;
  /// The number of batches that are timed, or under --eval evaluated.
  Index batches_ = 0;
};

}  // namespace

NativeCommand translate_flags(Flags& flags, const ToolContext& context, Plan& plan,
                              Words& notices) {
  return Translator(flags, context, plan, notices).translate();
}

}  // namespace residua::compat::tf_cnn
