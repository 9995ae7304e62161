#pragma once

#include "backend/registry.h"
#include "compat/log.h"
#include "compat/native.h"
#include "report/output.h"
#include "train/training.h"

namespace residua::compat {

/// As --keep-checkpoints.
inline constexpr Index keep_all = 1'000'000;

/// What a translation depends on beside the flags.
struct Setting {
  Index ranks = 1;
  /// The best that is present, usable or not.
  const BackendEntry* device = &backend_named("cpu");
  /// The ranks are the tool's processes, and not the devices of one.
  bool launched = false;
};

/// A native command as it runs on one rank.
class Session {
 public:
  Session(const NativeCommand& command, World& world, const Log& log);

  [[nodiscard]] RunSettings settings() const { return settings_of(command_.request()); }
  [[nodiscard]] World& world() const { return world_; }
  [[nodiscard]] const Log& log() const { return log_; }

  /// Says on standard error what runs on what. `listener` gets the job's events.
  [[nodiscard]] RunSetup prepare(const EventSink& listener,
                                 const std::optional<std::string>& other_weights = {});
  /// Checks the device's arithmetic first.
  [[nodiscard]] TrainingOutcome train(RunSetup& setup);
  /// False if train() found the run finished.
  [[nodiscard]] bool has_trained() const { return has_trained_; }
  /// Writes what --json and --trace ask for.
  void finish(const std::string& json, const std::string& csv = {}) {
    output_.finish("", json, csv);
  }
  /// For work that this rank does without the others.
  [[nodiscard]] Session alone() const { return {command_, World::alone(), log_}; }
  /// Ends the command with exit code 4 unless all checks have passed.
  static void require_pass(const std::vector<Check>& checks);

 private:
  const NativeCommand& command_;
  World& world_;
  const Log& log_;
  Output output_;
  bool has_trained_ = false;
};

/// One call of a replaced tool's script, with its flags parsed.
class Script {
 public:
  Script() = default;
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;
  virtual ~Script() = default;

  /// How many one of the tool's processes would drive. Here each takes a rank.
  [[nodiscard]] virtual Index devices() { return 1; }
  /// Reads every flag that has an effect, on the log too, and may add to `notices`.
  [[nodiscard]] virtual NativeCommand translate(const Setting& setting, Words& notices) = 0;
  /// After translate(). Returns the exit code.
  [[nodiscard]] virtual int run(Session& session) = 0;
  [[nodiscard]] virtual std::string help(const std::string& tool) const { return flags.help(tool); }

  /// With --native OPTION=VALUE, which sets one of our own.
  Flags flags = own_flags();

 private:
  static Flags own_flags();
};

struct Translation {
  NativeCommand command;
  Words notices;
};

/// What --native and Horovod's variables set.
[[nodiscard]] Request native_overrides(Flags& flags);
[[nodiscard]] Translation translate(Script& script, const Setting& setting);
[[nodiscard]] int run_translation(Script& script, const NativeCommand& command, World& world,
                                  const Log& log);

/// fp32 is tf32 where an NVIDIA GPU has that, as in TensorFlow and PyTorch.
void set_device(NativeCommand& command, const BackendEntry& device, const std::string& precision);
[[nodiscard]] int exit_code_of(const TrainingOutcome& outcome);

}  // namespace residua::compat
