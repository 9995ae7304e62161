#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "bench/check.h"
#include "comm/world.h"
#include "report/console.h"
#include "train/run_config.h"

namespace residua::cli {

/// A parsed command line.
struct Invocation {
  RunConfig config;
  std::vector<std::filesystem::path> paths;
  World* world = &World::alone();
};

/// Where a command's words and its JSON go. A file named `-` has standard output to itself.
class Output {
 public:
  /// Fails at once if the JSON could not be written later.
  explicit Output(const RunConfig& config, World& world = World::alone());

  [[nodiscard]] Console& console() { return console_; }
  /// Collective. Only rank 0 writes.
  void finish(const std::string& summary, const std::string& json, const std::string& csv = {});

 private:
  World& world_;
  std::optional<std::string> json_path_;
  std::optional<std::string> csv_path_;
  std::optional<std::string> trace_path_;
  Console console_;
};

[[nodiscard]] int exit_code_for(Verdict verdict);

// Each returns the exit code.
int train_command(const Invocation& invocation);
int bench_command(const Invocation& invocation);
int verify_command(const Invocation& invocation);
int eval_command(const Invocation& invocation);
int predict_command(const Invocation& invocation);
int export_command(const Invocation& invocation);
int fetch_command(const Invocation& invocation);

int data_check_command(const Invocation& invocation);
int data_bench_command(const Invocation& invocation);
int data_pack_command(const Invocation& invocation);
int data_index_command(const Invocation& invocation);
int data_preview_command(const Invocation& invocation);

/// It has flags of its own. `own_commands` are the first words of the others.
int launch_command(const std::vector<std::string>& arguments,
                   const std::vector<std::string>& own_commands);

struct Command {
  /// One word, or two.
  std::string name;
  Task task;
  std::string summary;
  int (*run)(const Invocation&);
  /// What the arguments that are not flags mean. Empty if it takes none.
  std::string paths = {};
};

}  // namespace residua::cli
