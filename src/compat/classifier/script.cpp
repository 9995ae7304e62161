#include "base/error.h"
#include "base/text.h"
#include "compat/classifier/params.h"
#include "compat/classifier/printer.h"
#include "compat/classifier/translate.h"
#include "compat/flag_syntax.h"
#include "compat/tools.h"
#include "report/json.h"
#include "train/export.h"

namespace residua::compat {
namespace classifier {
namespace {

class Trainer final : public Script {
 public:
  explicit Trainer(const Words& arguments) {
    flags.honour(
        "mode model_type=resnet dataset=imagenet data_dir model_dir config_file params_override "
        "log_steps");
    flags.note("run_eagerly?", "the step is always compiled.");
    flags.note(
        "num_gpus precision train_batch_size eval_batch_size strategy_type save_checkpoint_freq "
        "worker_hosts task_index all_reduce_alg num_packs",
        "the trainer ignores it too. Set it in the configuration.");
    flags.refuse("tpu", "there is no TPU back end. Leave it out.");
    parse_as_absl(flags, arguments);
    if (const auto file = flags.text("config_file")) override_from_file(params_, *file);
    if (const auto text = flags.text("params_override")) override_from_text(params_, *text);
    params_.check_refusals();
  }

  Index devices() override { return flags.text("mode") == "export_only" ? 1 : devices_of(params_); }

  NativeCommand translate(const Setting& setting, Words& notices) override {
    std::ignore = flags.choice("model_type", {"resnet"});
    std::ignore = flags.choice("dataset", {"imagenet"});
    model_dir_ = flags.text("model_dir");
    if (flags.choice("mode", {"train_and_eval", "export_only"}) == "export_only")
      return translate_export();
    NativeCommand command = translate_params(params_, flags.text("data_dir"), setting, notices);
    choose_saving(command);
    choose_log(command, setting);
    std::ranges::move(params_.notices(), std::back_inserter(notices));
    return command;
  }

  int run(Session& session) override {
    if (!session.settings().output.onnx.empty()) return export_model(session);
    Printer printer(session, style_);
    RunSetup setup = session.prepare([&](const Event& happened) {
      if (std::holds_alternative<event::TrainingStarted>(happened) && session.world().leads())
        save_params(session.log());
      printer.hear(happened);
    });
    const TrainingOutcome outcome = session.train(setup);
    if (outcome.finished && session.has_trained()) printer.print_stats(outcome);
    return exit_code_of(outcome);
  }

  [[nodiscard]] std::string help(const std::string& tool) const override {
    return flags.help(tool) + "\nThe keys of --config_file and --params_override\n" +
           params_.fates();
  }

 private:
  void choose_saving(NativeCommand& command) {
    if (!model_dir_ || !params_.on("train.callbacks.enable_checkpoint_and_export")) {
      if (model_dir_ && !RunFolder{*model_dir_}.checkpoint_steps().empty() &&
          params_.on("train.resume_checkpoint")) {
        params_.reject("train.callbacks.enable_checkpoint_and_export",
                       "must be true to resume the run in --model_dir. Or choose another folder.");
      }
      command.set("no-save", true);
      return;
    }
    if (!params_.on("train.resume_checkpoint") &&
        !RunFolder{*model_dir_}.checkpoint_steps().empty()) {
      params_.reject(
          "train.resume_checkpoint",
          "would overwrite the run in --model_dir. Remove that, or choose another folder.");
    }
    command.set("out", model_dir_, "--model_dir");
    command.set_all("--extend --checkpoint-every 1epoch");
    command.set("keep-checkpoints", keep_all);
  }

  void choose_log(const NativeCommand& command, const Setting& setting) {
    style_ = {devices() == 1, settings_of(command.request()).batch.size * devices()};
    if (params_.on("train.callbacks.enable_time_history")) {
      style_.log_steps =
          flags.integer("log_steps", 1).value_or(is_patched(params_, setting.ranks) ? 200 : 100);
    }
    if (model_dir_ && params_.on("train.callbacks.enable_tensorboard"))
      style_.tensorboard = model_dir_;
    for (const std::string& name : params_.list("train.metrics")) {
      if (name == "top_5") {
        style_.metrics.top5 = "top_5_accuracy";
      } else if (name == "accuracy" || name == "acc" || name == "top_1") {
        style_.metrics.top1 = "accuracy";
      } else {
        params_.reject("train.metrics", "expected some of accuracy, acc, top_1 and top_5.");
      }
    }
  }

  void save_params(const Log& log) {
    if (!model_dir_) return;
    create_folder(*model_dir_, "model_dir");
    const std::filesystem::path file = std::filesystem::path(*model_dir_) / "params.yaml";
    const std::string text = params_as_yaml(params_);
    std::error_code ignored;
    if (std::filesystem::equivalent(file, flags.text("config_file").value_or(""), ignored) &&
        as_text(read_file(file, Index{1} << 30, ErrorKind::usage)) != text) {
      log.notice(fmt::format("{} now gets every key of the run; yours is kept as {}.",
                             file.string(), keep_original(file).filename().string()));
    }
    write_file_atomically(file, {text});
  }

  NativeCommand translate_export() {
    const auto destination = params_.text("export.destination");
    const auto checkpoint = params_.text("export.checkpoint");
    if (!destination)
      params_.reject("export.destination",
                     "is missing. Give a folder, as in --params_override=export.destination=DIR.");
    if (!checkpoint && !model_dir_)
      fail_usage("--model_dir is missing.", Remedy("Give the folder that training saved in."));
    NativeCommand command(Command::export_model);
    command.set("weights",
                checkpoint ? *checkpoint : RunFolder{*model_dir_}.last_weights().string(),
                "--model_dir");
    command.set("onnx", (std::filesystem::path(*destination) / "model.onnx").string(),
                "export.destination");
    return command;
  }

  static int export_model(const Session& session) {
    if (!session.world().leads()) return 0;
    Session alone = session.alone();
    const RunSetup setup = alone.prepare([](const Event& /*happened*/) {});
    const std::filesystem::path folder =
        std::filesystem::path(setup.settings.output.onnx).parent_path();
    prepare_export(folder, std::filesystem::path(setup.weights.value().origin()).parent_path());
    export_weights_file(setup.weights.value().origin(), *setup.network, setup.card, folder);
    alone.finish(export_json(setup.summary(), setup.settings.output.onnx));
    return 0;
  }

  Flags params_ = default_params();
  std::optional<std::string> model_dir_;
  LogStyle style_;
};

}  // namespace
}  // namespace classifier

std::unique_ptr<Script> open_classifier_trainer(const Words& arguments) {
  return std::make_unique<classifier::Trainer>(arguments);
}

}  // namespace residua::compat
