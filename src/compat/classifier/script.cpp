// Stands in for classifier_trainer.py of the TensorFlow models, with or without the patch in
// Intel's recipe for it. Most of its settings are keys of a configuration (params.h) and not flags.
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "compat/classifier/params.h"
#include "compat/classifier/translate.h"
#include "compat/keras_log.h"
#include "compat/tools.h"
#include "report/json.h"
#include "train/export.h"
#include "train/overwriting.h"

namespace residua::compat {
namespace classifier {
namespace {

struct LogStyle {
  /// If this is false, the ranks stand for one process's devices, and rank 0 prints for all.
  bool every_rank_prints = false;
  /// The batch of one of the tool's processes.
  Index process_batch = 0;
  /// The steps between TimeHistory lines, or 0 for none.
  Index log_steps = 0;
  MetricNames metrics = {};
  std::optional<std::string> tensorboard = {};
};

/// Turns one rank's events into the tool's lines and TensorBoard summaries.
class Printer {
 public:
  Printer(const NativeRun& native, LogStyle style)
      : log_(style.every_rank_prints || native.world().leads() ? &native.log() : nullptr),
        style_(std::move(style)),
        keras_(log_, style_.metrics, native.world().leads() ? style_.tensorboard : std::nullopt) {}

  void on_event(const Event& happened) {
    std::visit(keras_, happened);
    const auto stamp = [&] {
      timestamps_.push_back(fmt::format("'BatchTimestamp<batch_index: {}, timestamp: {}>'", steps_,
                                        seconds_since_1970()));
    };
    if (std::holds_alternative<event::TrainingStarted>(happened)) {
      since_logged_.lap();
      stamp();
    }
    // A window that begins with an epoch leaves out the validation before it.
    if (std::holds_alternative<event::EpochFinished>(happened) && steps_ == logged_steps_)
      since_logged_.lap();
    if (!std::holds_alternative<event::StepFinished>(happened) ||
        ++steps_ - logged_steps_ != style_.log_steps)
      return;
    const double seconds = since_logged_.lap();
    info(
        "keras_utils.py:145",
        fmt::format("TimeHistory: {:.2f} seconds, {:.2f} examples/second between steps {} and {}",
                    seconds, static_cast<double>(style_.log_steps * style_.process_batch) / seconds,
                    logged_steps_, steps_));
    logged_steps_ = steps_;
    stamp();
  }

  void print_stats(const TrainingOutcome& outcome) const {
    if (log_ == nullptr) return;
    const event::EpochFinished& last = outcome.progress.last_epoch;
    Words entries;
    const auto add = [&](const char* name, double value) {
      entries.push_back(fmt::format("'{}': {}", name, python_real(value)));
    };
    if (last.validation) {
      add("accuracy_top_1", hits_in(*last.validation).top1);
      add("eval_loss", last.validation->loss + keras_.decay_loss());
    }
    add("loss", last.train_loss);
    if (last.accuracy) add("training_accuracy_top_1", last.accuracy->top1);
    if (style_.log_steps > 0) {
      entries.push_back(fmt::format("'step_timestamp_log': [{}]", join(timestamps_, ", ")));
      add("train_finish_time", seconds_since_1970());
      if (steps_ > 0)
        add("avg_exp_per_second",
            static_cast<double>(steps_ * style_.process_batch) / keras_.seconds());
    }
    info("classifier_trainer.py:447", "Run stats:");
    log_->err("{{{}}}", join(entries, ", "));
  }

 private:
  /// Writes a line as absl's logging does. `place` is the tool's source file and line.
  void info(const char* place, const std::string& text) const {
    if (log_ == nullptr) return;
    const auto microseconds = static_cast<Index>(1e6 * seconds_since_1970()) % 1'000'000;
    log_->err("I{}.{:06} {} {}] {}", local_time("%m%d %H:%M:%S"), microseconds, getpid(), place,
              text);
  }

  /// This is null on a rank that prints nothing.
  const Log* log_;
  LogStyle style_;
  KerasLog keras_;
  /// This counts the steps of this process, without those before a resume.
  Index steps_ = 0;
  Index logged_steps_ = 0;
  Stopwatch since_logged_;
  Words timestamps_;
};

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

  NativeCommand translate(const ToolContext& context, Words& notices) override {
    std::ignore = flags.choice("model_type", {"resnet"});
    std::ignore = flags.choice("dataset", {"imagenet"});
    model_dir_ = flags.text("model_dir");
    if (flags.choice("mode", {"train_and_eval", "export_only"}) == "export_only")
      return translate_export();
    NativeCommand command = translate_params(params_, flags.text("data_dir"), context, notices);
    choose_saving(command);
    choose_log(command, context);
    std::ranges::move(params_.notices(), std::back_inserter(notices));
    return command;
  }

  int run(NativeRun& native) override {
    if (!native.settings().output.onnx.empty()) return export_model(native);
    Printer printer(native, style_);
    RunSetup setup = native.prepare([&](const Event& happened) {
      if (std::holds_alternative<event::TrainingStarted>(happened) && native.world().leads())
        save_params(native.log());
      printer.on_event(happened);
    });
    const TrainingOutcome outcome = native.train(setup);
    if (outcome.finished && native.has_trained()) printer.print_stats(outcome);
    return exit_code_of(outcome);
  }

  [[nodiscard]] std::string help() const override {
    return flags.help(tool) + "\nThe keys of --config_file and --params_override\n" +
           params_.list_by_handling();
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

  void choose_log(const NativeCommand& command, const ToolContext& context) {
    style_ = {devices() == 1, settings_of(command.request()).batch.size * devices()};
    if (params_.on("train.callbacks.enable_time_history")) {
      style_.log_steps = flags.integer("log_steps", 1)
                             .value_or(assumes_intel_patch(params_, context.ranks) ? 200 : 100);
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

  /// Tells whether `file` would be missed if `text` replaced it: if it was read, or is no full list
  /// of keys as an earlier run has left it.
  bool is_users_params(const std::filesystem::path& file, const std::string& text) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(file, ignored)) return false;
    const std::string old(as_text(read_file(file, Index{1} << 30, ErrorKind::usage)));
    const auto was_read = [&](const char* flag) {
      return std::filesystem::equivalent(file, flags.text(flag).value_or(""), ignored);
    };
    return old != text && (was_read("config_file") || was_read("params_override") ||
                           old.find("file_shuffle_buffer_size") == std::string::npos);
  }

  void save_params(const Log& log) {
    if (!model_dir_) return;
    create_folder(*model_dir_, "model_dir");
    const std::filesystem::path file = std::filesystem::path(*model_dir_) / "params.yaml";
    const std::string text = params_as_yaml(params_);
    if (is_users_params(file, text)) {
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

  static int export_model(const NativeRun& native) {
    if (!native.world().leads()) return 0;
    NativeRun alone = native.alone();
    const RunSetup setup = alone.prepare([](const Event& /*happened*/) {});
    const std::filesystem::path folder =
        std::filesystem::path(setup.settings.output.onnx).parent_path();
    const std::filesystem::path weights = setup.weights.value().origin();
    const std::filesystem::path copy = RunFolder{folder}.last_weights();
    if (std::error_code ignored; !std::filesystem::equivalent(weights, copy, ignored)) {
      refuse_overwriting(setup.request, {},
                         {{for_option("onnx", folder.string()), copy, OutputKind::weights}});
      prepare_export(folder, /*own_run=*/{});
    }
    export_weights_file(weights, *setup.network, setup.card, folder);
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
