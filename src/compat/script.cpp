#include "compat/script.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/signals.h"
#include "base/text.h"
#include "bench/rank_figures.h"
#include "bench/verify.h"
#include "report/json.h"
#include "report/rows.h"
#include "report/summaries.h"
#include "train/options.h"

namespace residua::compat {
namespace {

/// Ends a command with the exit code of a failed verdict.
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
  if (!checkpoint_steps({folder}).empty()) return false;
  std::error_code ignored;
  return std::ranges::any_of(std::filesystem::directory_iterator(folder, ignored),
                             [](const auto& entry) {
                               const std::string name = entry.path().filename();
                               return name.find("ckpt") != std::string::npos ||
                                      name.ends_with(".hdf5") || name.ends_with(".pth.tar");
                             });
}

}  // namespace

Flags Script::own_flags() {
  Flags own;
  own.honour("native*");
  return own;
}

Session::Session(const NativeCommand& command, World& world, const Log& log)
    : command_(command), world_(world), log_(log), output_(command.config(), world, stderr) {}

Job Session::prepare(const EventSink& listener, const std::optional<std::string>& other_weights) {
  EventSink sink = [this, listener, console = output_.console().sink()](const Event& happened) {
    if (std::holds_alternative<event::TrainingStarted>(happened)) has_trained_ = true;
    if (std::holds_alternative<event::Warning>(happened) ||
        std::holds_alternative<event::Progress>(happened))
      console(happened);
    listener(happened);
  };
  if (command_.task() == Task::train) sink = with_metrics_files(sink);
  RunConfig chosen = config();
  if (other_weights) chosen.weights = other_weights;
  Job job = prepare_job(chosen, command_.task(), sink, {.world = &world_});
  if (world_.leads()) {
    const std::string heading = run_heading(job.summary());
    for (const std::string_view line : split(trim(heading), '\n')) log_.err("{}", line);
  }
  return job;
}

TrainingOutcome Session::train(Job& job) {
  require_pass(with_other_ranks_failures(
      world_, verify_whole_step(*job.backend, job.config.precision.value())));
  if (world_.leads() && job.config.out && has_only_old_checkpoints(*job.config.out)) {
    log_.notice(
        fmt::format("{}: holds the old tool's checkpoints, which cannot be read. Training starts "
                    "from the beginning, and they are left as they are.",
                    *job.config.out));
  }
  TrainingOutcome outcome = run_training(job);
  finish(training_json(outcome));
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

void Session::require_pass(const std::vector<Check>& checks) {
  const auto failed = std::ranges::find_if_not(checks, &Check::passed);
  if (failed != checks.end()) throw FailedCheck(failed->name);
}

RunConfig native_overrides(Flags& flags) {
  RunConfig config;
  for (const auto& [name, option] : {std::pair("HOROVOD_FUSION_THRESHOLD", "bucket-size"),
                                     {"HOROVOD_TIMELINE", "trace"},
                                     {"HOROVOD_STALL_SHUTDOWN_TIME_SECONDS", "stall-timeout"}}) {
    const auto value = variable(name);
    if (value && value != "0" && value != "DYNAMIC")
      option_named(option, "").parse(config, *value, name);
  }
  for (const std::string& given : flags.list("native")) {
    const auto [name, value] = option_and_value(given);
    option_named(name, "--native").parse(config, value, "--native " + name);
  }
  return config;
}

Translation translate(Script& script, const Setting& setting) {
  const Index devices = script.devices();
  if (devices > 1 && (setting.launched || devices != setting.ranks)) {
    fail_usage(
        "{} ranks were started, and each is to drive {} devices. Give each rank one, or leave the "
        "launcher out.",
        setting.ranks, devices);
  }
  Words notices;
  NativeCommand command = script.translate(setting, notices);
  for (const std::string& given : script.flags.list("native")) {
    const Option& option = option_named(option_and_value(given).first, "--native");
    if (!option.applies_to(command.task()))
      fail_usage("--native {}: does not apply in this mode. Leave it out.", option.name);
  }
  command.override_with(native_overrides(script.flags));
  std::ignore = script.flags.on("print-native");
  std::ranges::move(script.flags.notices(), std::back_inserter(notices));
  return {std::move(command), std::move(notices)};
}

int run_translation(Script& script, const NativeCommand& command, World& world,
                    const Log& log) try {
  Session session(command, world, log);
  return script.run(session);
} catch (const FailedCheck& check) {
  if (world.leads())
    log.err(
        "The device failed a check of its arithmetic ({}), so no speed is given. See residua "
        "verify.",
        check.what());
  return exit_code_for(Verdict::fail);
} catch (const Error& error) {
  throw Error(error.kind(), command.in_tools_terms(error.what()));
}

void set_device(NativeCommand& command, DeviceKind device, const std::string& precision) {
  command.set("device", std::string(name_of(device)));
  command.set("precision", precision);
  if (device == DeviceKind::cuda && precision == "fp32") command.set("allow-tf32", true);
}

int exit_code_of(const TrainingOutcome& outcome) { return outcome.finished ? 0 : stopped_early; }

}  // namespace residua::compat
