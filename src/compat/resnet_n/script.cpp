#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "compat/flag_syntax.h"
#include "compat/resnet_n/printer.h"
#include "compat/tools.h"
#include "config/settings.h"
#include "report/csv.h"
#include "report/json.h"
#include "report/summaries.h"
#include "train/evaluation.h"

namespace residua::compat {
namespace resnet_n {
namespace {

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

  NativeCommand translate(const Setting& setting, Words& notices) override {
    NativeCommand command(flags.on("predict") ? Command::predict : Command::train);
    const Index batch = flags.count("batch_size", 1, max_batch_size);
    command.set("batch-size", batch, "--batch_size");
    set_device(command, *setting.device, flags.choice("precision", {"fp16", "fp32"}));
    command.set("data", flags.text("data_dir").value_or(synthetic_name), "--data_dir");
    choose_decoder(command, setting.device->decodes_jpeg, notices);
    if (command.command() == Command::train) {
      choose_recipe(command, batch * setting.ranks);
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

  int run(Session& session) override {
    const Log& log = session.log();
    const bool leads = session.world().leads();
    log.out("TensorFlow: none (Residua {})", program_version());
    if (leads) print_arguments(log);
    if (flags.on("predict")) return predict(session);
    Printer printer(log, style_);
    RunSetup setup = session.prepare([&](const Event& happened) {
      if (leads) printer.hear(happened);
    });
    const TrainingOutcome outcome = session.train(setup);
    if (leads && !outcome.finished) log.out("Keyboard interrupt");
    if (const auto folder = setup.request.text("export"); leads && folder) {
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

  // The two input paths have recipes of their own.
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

  // One rank is enough.
  int predict(Session& session) {
    if (!session.world().leads()) return 0;
    Session alone = session.alone();
    RunSetup setup = alone.prepare([](const Event& /*happened*/) {});
    const ImageSet& images = setup.data.validation.value();
    Engine engine = setup.make_engine({Pass::inference});
    const std::vector<Prediction> predictions =
        predict_images(setup, engine, images, setup.settings.output.logits);
    if (flags.text("data_dir")) {
      for (const std::string& line : lines_with_text(predict_summary(predictions)))
        session.log().out("{}", line);
    }
    session.log().out("The loaded model predicts {} images.", predictions.size());
    alone.finish(
        predict_json(setup.summary(), predictions, images.size() - std::ssize(predictions)),
        predictions_csv(predictions));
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
