// What the replaced training scripts have in common. A Script parses its tool's flags and
// translates them into a NativeCommand. A NativeRun then runs that command on our own loop, while
// the script turns its events into the tool's log.
#pragma once

#include "backend/registry.h"
#include "compat/log.h"
#include "compat/native.h"
#include "report/mlperf_log.h"
#include "report/output.h"
#include "train/training.h"

namespace residua::compat {

/// This value of --keep-checkpoints keeps them all.
inline constexpr Index keep_all = 1'000'000;

/// What a translation depends on beside the flags.
struct ToolContext {
  Index ranks = 1;
  /// The best kind of device that is present, whether or not it is usable.
  const BackendEntry* device = &backend_named("cpu");
  /// This is set if a launcher started the ranks as the tool's processes. Otherwise several ranks
  /// stand for the devices of one process.
  bool launched = false;
};

/// A native command as it runs on one rank.
class NativeRun {
 public:
  NativeRun(std::string tool, const NativeCommand& command, World& world, const Log& log);

  [[nodiscard]] RunSettings settings() const { return settings_of(command_.request()); }
  [[nodiscard]] World& world() const { return world_; }
  [[nodiscard]] const Log& log() const { return log_; }

  /// Sets up the run and describes it on standard error. `listener` gets the run's events, and
  /// `other_weights` overrides --weights.
  [[nodiscard]] RunSetup prepare(const EventSink& listener,
                                 const std::optional<std::string>& other_weights = {});
  /// Checks the device's arithmetic, trains, and gives notice of anything unusual about the ending.
  /// The result's step times leave out the first `warmup_steps`.
  [[nodiscard]] TrainingOutcome train(RunSetup& setup, Index warmup_steps = 1);
  /// Returns false if train() found that the run had already finished.
  [[nodiscard]] bool has_trained() const { return has_trained_; }
  /// Writes what --json and --trace ask for.
  void finish(const std::string& json, const std::string& csv = {}) {
    output_.finish("", json, csv);
  }
  /// Returns a run of the same command for work that this rank does without the others.
  [[nodiscard]] NativeRun alone() const { return {tool_, command_, World::alone(), log_}; }
  /// Ends the command with exit code 4 unless all checks have passed.
  static void require_pass(const std::vector<Check>& checks);

 private:
  std::string tool_;
  const NativeCommand& command_;
  World& world_;
  const Log& log_;
  Output output_;
  MlperfLog mlperf_log_;
  bool has_trained_ = false;
  std::vector<double> step_seconds_;
};

/// One call of a replaced tool's script, with its flags parsed.
class Script {
 public:
  /// Every script also has --native OPTION=VALUE, which sets one of our own options.
  Script() { flags.honour("native*"); }
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;
  virtual ~Script() = default;

  /// Returns how many devices one of the tool's processes would drive. Each takes a rank here.
  [[nodiscard]] virtual Index devices() { return 1; }
  /// Translates the flags, and may add to `notices`. It must read every flag that has an effect, if
  /// only on the log, since the others are reported as having none.
  [[nodiscard]] virtual NativeCommand translate(const ToolContext& context, Words& notices) = 0;
  /// Runs the command that translate() gave, and returns the exit code.
  [[nodiscard]] virtual int run(NativeRun& native) = 0;
  [[nodiscard]] virtual std::string help() const { return flags.help(tool); }

  /// The name of the tool that was called.
  std::string tool;
  Flags flags;
};

struct Translation {
  NativeCommand command;
  Words notices;
};

/// Returns the options that --native and Horovod's environment variables set.
[[nodiscard]] Request native_overrides(Flags& flags);
/// Translates a script's flags, applies those overrides, and collects the notices.
[[nodiscard]] Translation translate(Script& script, const ToolContext& context);
/// Runs the script and returns its exit code. Errors name the tool's flags in place of our options.
[[nodiscard]] int run_translation(Script& script, const NativeCommand& command, World& world,
                                  const Log& log);

/// Sets the device and the precision. fp32 allows tf32 where the GPU has it, as in TensorFlow and
/// PyTorch.
void set_device(NativeCommand& command, const BackendEntry& device, const std::string& precision);

}  // namespace residua::compat
