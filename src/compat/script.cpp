#include "compat/script.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/rank_figures.h"
#include "report/json.h"
#include "report/metrics_files.h"
#include "report/rows.h"
#include "report/summaries.h"
#include "verify/verify.h"

namespace residua::compat {
namespace {

/// This is thrown to end a command with the exit code of a failed verdict.
struct FailedCheck : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::pair<std::string, std::string> option_and_value(const std::string& given) {
  const std::size_t start = std::min(given.find_first_not_of('-'), given.size());
  const std::size_t equals = given.find('=');
  return {given.substr(start, equals - start),
          equals == std::string::npos ? "true" : given.substr(equals + 1)};
}

bool has_only_old_checkpoints(const std::filesystem::path& folder) {
  if (folder.empty() || !RunFolder{folder}.checkpoint_steps().empty()) return false;
  std::error_code ignored;
  return std::ranges::any_of(std::filesystem::directory_iterator(folder, ignored),
                             [](const auto& entry) {
                               const std::string name = entry.path().filename();
                               return name.find("ckpt") != std::string::npos ||
                                      name.ends_with(".hdf5") || name.ends_with(".pth.tar");
                             });
}

}  // namespace

NativeRun::NativeRun(std::string tool, const NativeCommand& command, World& world, const Log& log)
    : tool_(std::move(tool)),
      command_(command),
      world_(world),
      log_(log),
      output_(command.request(), world, stderr),
      mlperf_log_(command.request(), world) {}

RunSetup NativeRun::prepare(const EventSink& listener,
                            const std::optional<std::string>& other_weights) {
  EventSink sink = [this, listener, console = output_.console().sink()](const Event& happened) {
    if (std::holds_alternative<event::TrainingStarted>(happened)) has_trained_ = true;
    if (const auto* step = std::get_if<event::StepFinished>(&happened))
      step_seconds_.push_back(step->seconds);
    if (std::holds_alternative<event::Warning>(happened) ||
        std::holds_alternative<event::Progress>(happened))
      console(happened);
    listener(happened);
  };
  if (command_.command() == Command::train) sink = mlperf_log_.following(with_metrics_files(sink));
  Request chosen = command_.request();
  if (other_weights) chosen.set("weights", *other_weights);
  // A resumed run inherits nothing here: for the old tools, leaving a flag out means its default.
  RunSetup setup = set_up_run(chosen, sink, {.world = &world_});
  if (setup.card.objective.task != Task::classify || chosen.has("folds")) {
    fail_usage(
        "the replaced tools make one run of a classifier, and have no other task and no folds.",
        Remedy("Use residua train, eval or predict."));
  }
  if (world_.leads()) {
    const std::string heading = run_heading(setup.summary());
    for (const std::string_view line : split(trim(heading), '\n')) log_.err("{}", line);
  }
  return setup;
}

TrainingOutcome NativeRun::train(RunSetup& setup, Index warmup_steps) {
  require_pass(with_other_ranks_failures(
      world_, verify_whole_step(setup.backend(), setup.settings.device.precision)));
  const std::string& out = setup.settings.output.out;
  if (world_.leads() && has_only_old_checkpoints(out)) {
    log_.notice(
        fmt::format("{}: holds the old tool's checkpoints, which cannot be read. Training starts "
                    "from the beginning, and they are left as they are.",
                    out));
  }
  mlperf_log_.describe(setup.settings);
  TrainingOutcome outcome = run_training(setup);
  mlperf_log_.finish(outcome);
  const auto timed = step_seconds_.begin() + std::min(warmup_steps, std::ssize(step_seconds_));
  finish(training_json(outcome,
                       {tool_, options_that_shape_work(setup), {timed, step_seconds_.end()}}));
  require_learning(outcome);
  if (!world_.leads()) return outcome;
  const Progress& progress = outcome.progress;
  if (!has_trained_) {
    log_.notice(
        fmt::format("{} already has {} steps, so none was made. Ask for more in all, or choose "
                    "another folder.",
                    outcome.folder.path.string(), progress.step));
  }
  if (progress.skipped_steps > 0) {
    log_.notice(fmt::format("{} of {} steps overflowed in fp16, and changed no weight.",
                            progress.skipped_steps, progress.step));
  }
  if (!outcome.finished) {
    log_.notice(
        fmt::format("stopped at step {}{}.", progress.step,
                    outcome.saved ? ", and saved. The same command goes on from there" : ""));
  }
  return outcome;
}

void NativeRun::require_pass(const std::vector<Check>& checks) {
  const auto failed = std::ranges::find_if_not(checks, &Check::passed);
  if (failed != checks.end()) throw FailedCheck(failed->name);
}

Request native_overrides(Flags& flags) {
  Request request(Command::train);
  for (const auto& [name, option] : {std::pair("HOROVOD_FUSION_THRESHOLD", "bucket-size"),
                                     {"HOROVOD_TIMELINE", "trace"},
                                     {"HOROVOD_STALL_SHUTDOWN_TIME_SECONDS", "stall-timeout"}}) {
    const auto value = variable(name);
    if (value && value != "0" && value != "DYNAMIC") set_from(request, option, *value, name);
  }
  for (const std::string& given : flags.list("native")) {
    const auto [name, value] = option_and_value(given);
    set_from(request, name, value, "--native " + name);
  }
  return request;
}

Translation translate(Script& script, const ToolContext& context) {
  const Index devices = script.devices();
  if (devices > 1 && (context.launched || devices != context.ranks)) {
    fail_usage("{} ranks were started, and each is to drive {} devices.", context.ranks, devices,
               Remedy("Give each rank one, or leave the launcher out."));
  }
  Words notices;
  const Request overrides = native_overrides(script.flags);
  NativeCommand command = script.translate(context, notices);
  for (const std::string& given : script.flags.list("native")) {
    const Option& option = option_named(option_and_value(given).first);
    if (!option.applies_to(command.command()))
      fail_usage(for_option("native", option.name), "does not apply in this mode.",
                 Remedy("Leave it out."));
  }
  command.override_with(overrides);
  // The caller reads this flag later. Marking it as read now spares it a notice.
  std::ignore = script.flags.on("print-native");
  std::ranges::move(script.flags.notices(), std::back_inserter(notices));
  return {std::move(command), std::move(notices)};
}

int run_translation(Script& script, const NativeCommand& command, World& world,
                    const Log& log) try {
  NativeRun native(script.tool, command, world, log);
  return script.run(native);
} catch (const FailedCheck& check) {
  if (world.leads())
    log.err(
        "The device failed a check of its arithmetic ({}), so no speed is given. See residua "
        "verify.",
        check.what());
  return exit_code_for(Verdict::fail);
} catch (const Error& error) {
  raise_respelled(error, command.spellings());
}

void set_device(NativeCommand& command, const BackendEntry& device, const std::string& precision) {
  command.set("device", device.name);
  command.set("precision", precision);
  if (device.has_tf32 && precision == "fp32") command.set("allow-tf32", true);
}

}  // namespace residua::compat
