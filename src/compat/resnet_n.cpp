// Stands in for DALI's resnet-n example, whose resnet.py trains with Keras's fit() and whose
// resnet_ctl.py has a training loop of its own.
#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "compat/keras_log.h"
#include "compat/tools.h"
#include "config/settings.h"
#include "report/json.h"
#include "report/predictions.h"
#include "train/prediction.h"

namespace residua::compat {
namespace resnet_n {
namespace {

struct LogStyle {
  /// This is set for resnet_ctl.py.
  bool own_loop = false;
  Index display_every = 1;
  std::optional<std::string> tensorboard = {};
};

/// Turns rank 0's events into the tool's lines and TensorBoard summaries.
class Printer {
 public:
  Printer(const Log& log, LogStyle style)
      : log_(log), style_(std::move(style)), keras_(&log, {"top1", "top5"}, style_.tensorboard) {}

  void on_event(const Event& happened) {
    std::visit(*this, happened);
    if (!style_.own_loop) std::visit(keras_, happened);
  }

  void operator()(const event::TrainingStarted& started) {
    global_batch_ = started.run.global_batch_size;
    shown_step_ = started.steps_done;
    closed_epochs_ = started.epochs_done;
    if (started.steps_done > 0) {
      log_.out("Restored from {}",
               printable(RunFolder{started.out}.checkpoint(started.steps_done).string()));
    } else if (style_.own_loop && !started.out.empty()) {
      log_.out("Initializing from scratch.");
    }
    if (style_.own_loop && style_.tensorboard)
      summaries_ = std::make_unique<EventFile>(*style_.tensorboard, started.steps_done + 1);
    since_shown_.lap();
    epoch_clock_.lap();
  }

  void operator()(const event::StepFinished& step) {
    training_seconds_ = epoch_clock_.seconds();
    if (step.step % style_.display_every != 0) return;
    const Index steps = step.step - std::exchange(shown_step_, step.step);
    log_.out("global_step: {} images_per_sec: {:.1f}", step.step,
             static_cast<double>(steps * global_batch_) / since_shown_.lap());
  }

  void operator()(const event::EpochFinished& epoch) {
    closed_epochs_ = epoch.epoch;
    const double with_validation = epoch_clock_.lap();
    log_.out("epoch: {} time_taken: {:.1f}", epoch.epoch - 1,
             style_.own_loop ? training_seconds_ : with_validation);
    if (!style_.own_loop) return;
    Words figures;
    const auto add = [&](bool validation, double loss, Hits accuracy) {
      for (const auto& [name, value] : metrics_of({"top1", "top5"}, loss, accuracy)) {
        figures.push_back(
            fmt::format("{}{}: {}", validation ? "val_" : "", name, python_real(value)));
        if (summaries_)
          summaries_->add_scalar(epoch.step, (validation ? "val_" : "train_") + name, value);
      }
    };
    add(false, epoch.train_loss, epoch.accuracy.value_or(Hits{}));
    if (const auto& scores = epoch.validation) add(true, scores->loss, hits_in(*scores));
    if (summaries_) summaries_->flush();
    log_.out("{}", join(figures, " - "));
  }

  // If this were const, the template below would be the better match.
  // NOLINTNEXTLINE(*-member-function-const)
  void operator()(const event::CheckpointSaved& saved) {
    if (style_.own_loop)
      log_.out("Saved checkpoint for epoch {}: {}", closed_epochs_, printable(saved.file.string()));
  }

  void operator()(const auto& /*other*/) {}

 private:
  const Log& log_;
  LogStyle style_;
  KerasLog keras_;
  std::unique_ptr<EventFile> summaries_;
  Index global_batch_ = 0;
  Index shown_step_ = 0;
  Index closed_epochs_ = 0;
  Stopwatch since_shown_;
  Stopwatch epoch_clock_;
  double training_seconds_ = 0;
};

class Example final : public Script {
 public:
  Example(const Words& arguments, bool own_loop) : style_{own_loop} {
    flags.honour(
        "data_dir data_idx_dir batch_size|b=256 num_iter|i=300 iter_unit|u=batch precision=fp16 "
        "dali_mode~ display_every=10 log_dir export_dir tensorboard_dir predict?");
    flags.note("dali_threads=4", "decoding shares all of this rank's cores.");
    flags.note("image_format=channels_last", "each device uses the layout that suits it.");
    flags.note("use_xla?", "the step is always compiled.");
    parse_as_argparse(flags, arguments);
  }

  NativeCommand translate(const ToolContext& context, Words& notices) override {
    NativeCommand command(flags.on("predict") ? Command::predict : Command::train);
    const Index batch = flags.count("batch_size", 1, max_batch_size);
    command.set("batch-size", batch, "--batch_size");
    set_device(command, *context.device, flags.choice("precision", {"fp16", "fp32"}));
    command.set("data", flags.text("data_dir").value_or(synthetic_name), "--data_dir");
    choose_decoder(command, context.device->decodes_jpeg, notices);
    if (command.command() == Command::train) {
      choose_recipe(command, batch * context.ranks);
      choose_images(command);
      choose_output(command);
      return command;
    }
    const auto folder = flags.text("export_dir");
    if (!folder)
      fail_usage("--predict needs --export_dir.",
                 Remedy("Give the folder that training exported to."));
    command.set("weights", RunFolder{*folder}.last_weights().string(), "--export_dir");
    if (!flags.text("data_dir")) command.set("val-images", 3 * batch);
    return command;
  }

  int run(NativeRun& native) override {
    const Log& log = native.log();
    const bool leads = native.world().leads();
    log.out("TensorFlow: none (Residua {})", program_version());
    if (leads) print_arguments(log);
    if (flags.on("predict")) return predict(native);
    Printer printer(log, style_);
    RunSetup setup = native.prepare([&](const Event& happened) {
      if (leads) printer.on_event(happened);
    });
    const TrainingOutcome outcome = native.train(setup);
    if (leads && !outcome.finished) log.out("Keyboard interrupt");
    if (const auto folder = setup.request.text("export"); leads && folder && outcome.exported) {
      log.out("The model is saved to {}", printable(RunFolder{*folder}.last_weights().string()));
    }
    return exit_code_of(outcome);
  }

 private:
  void choose_decoder(NativeCommand& command, bool gpu, Words& notices) {
    const auto mode = flags.text("dali_mode");
    if (!mode || (!mode->empty() && flags.choice("dali_mode", {"CPU", "GPU"}) == "CPU")) {
      if (mode && !flags.text("data_dir"))
        notices.emplace_back("--dali_mode: no effect without --data_dir.");
    } else if (!gpu) {
      notices.emplace_back(
          "--dali_mode=GPU: there is no NVIDIA GPU, so images are decoded on the CPU.");
    } else {
      command.set("decode", "gpu", "--dali_mode");
    }
  }

  void choose_recipe(NativeCommand& command, Index global_batch) {
    command.set_all(
        "--model keras_resnet50 --classes 1000 --image-size 224 --optimizer sgd --momentum 0.9 "
        "--lr-in-momentum --weight-decay 2e-4 --no-decay norm --lr 0.1 --scale-lr 256 --schedule "
        "step "
        "--warmup-epochs 5 --decay-epochs 30,60,80 --tensorflow-schedule --train-accuracy "
        "--loss-with-decay");
    if (flags.text("precision") == "fp16")
      command.set_all("--loss-scale 128 --loss-scale-interval 0");
    const bool real = flags.text("data_dir").has_value();
    if (!real) command.set("steps-per-epoch", std::max<Index>(1'281'982 / global_batch, 1));
    if (flags.choice("iter_unit", {"batch", "epoch"}) == "epoch") {
      command.take("epochs", flags, "num_iter");
      return;
    }
    command.set("epochs", 1);
    command.take("steps", flags, "num_iter");
    if (real) command.set("val-images", 10 * global_batch);
  }

  // The tool normalises and crops differently with DALI and without it.
  void choose_images(NativeCommand& command) {
    const bool dali = flags.text("dali_mode") && flags.text("data_dir");
    command.set("mean",
                dali ? std::vector{123.68 / 255, 116.78 / 255, 103.94 / 255} : std::vector{0.0});
    command.set("std",
                dali ? std::vector{58.4 / 255, 57.12 / 255, 57.3 / 255} : std::vector{1.0 / 255});
    if (!flags.text("data_dir")) return;
    command.set_all("--channels 3 --ignore-exif --augment imagenet --ram-cache 0");
    command.set_all(dali ? "--crop-area 0.05,1 --crop-aspect 0.75,1.25 --crop-ratio 0.875"
                         : "--crop-area 0.1,1 --crop-aspect 0.8,1.25 --crop-ratio 0.8");
    command.take("index-folder", flags, "data_idx_dir");
  }

  void choose_output(NativeCommand& command) {
    style_.display_every = flags.count("display_every");
    style_.tensorboard = flags.text("tensorboard_dir");
    command.take("export", flags, "export_dir");
    command.take("out", flags, "log_dir");
    command.set_all(command.request().has("out") ? "--extend --checkpoint-every 1epoch"
                                                 : "--no-save");
    if (command.request().has("out"))
      command.set("keep-checkpoints", style_.own_loop ? 3 : keep_all);
  }

  void print_arguments(const Log& log) const {
    log.out("Script arguments:");
    for (const char* fixed : {"image_width=224", "image_height=224", "distort_color=False",
                              "momentum=0.9", "loss_scale=128.0"})
      log.out("  --{}", fixed);
    for (const Flag& flag : flags.all()) {
      const std::string& name = flag.names.front();
      if (name == "native" || name == "help" || name == "print-native") continue;
      log.out("  --{}={}", name,
              flag.takes == Flag::Takes::value_or_nothing && flag.value == "" ? "GPU"
                                                                              : python_value(flag));
    }
  }

  // Rank 0 predicts alone, and the other ranks have nothing to do.
  int predict(NativeRun& native) {
    if (!native.world().leads()) return 0;
    NativeRun alone = native.alone();
    RunSetup setup = alone.prepare([](const Event& /*happened*/) {});
    const ImageSet& images = setup.data.validation.value();
    Engine engine = setup.make_engine({Pass::inference});
    PredictOutcome outcome{setup.summary(), setup.card.classes,
                           predict_images(setup, engine, images, setup.settings.output.logits)};
    outcome.skipped_images = images.size() - std::ssize(outcome.predictions);
    if (flags.text("data_dir")) {
      for (const std::string& line : lines_with_text(predict_summary(outcome)))
        native.log().out("{}", line);
    }
    native.log().out("The loaded model predicts {} images.", outcome.predictions.size());
    alone.finish(predict_json(outcome), predict_csv(outcome));
    return 0;
  }

  LogStyle style_;
};

}  // namespace
}  // namespace resnet_n

std::unique_ptr<Script> open_resnet_fit(const Words& arguments) {
  return std::make_unique<resnet_n::Example>(arguments, /*own_loop=*/false);
}

std::unique_ptr<Script> open_resnet_ctl(const Words& arguments) {
  return std::make_unique<resnet_n::Example>(arguments, /*own_loop=*/true);
}

}  // namespace residua::compat
