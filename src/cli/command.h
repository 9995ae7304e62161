#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "bench/sweep.h"
#include "cli/help.h"
#include "comm/rank_session.h"
#include "config/defaults.h"
#include "report/output.h"

namespace residua::cli {

/// A parsed command line.
struct Invocation {
  Request request;
  /// The arguments that are not flags.
  std::vector<std::filesystem::path> paths = {};
  /// The flags of bench that were given several values. `request` lacks them.
  SweepLists lists = {};
  /// This is null for a command that runs on one process.
  RankSession* ranks = nullptr;

  [[nodiscard]] RunSettings settings() const { return settings_of(request); }
};

// Each returns the exit code.
int train_command(const Invocation& invocation);
int bench_command(const Invocation& invocation);
int verify_command(const Invocation& invocation);
int eval_command(const Invocation& invocation);
int predict_command(const Invocation& invocation);
int export_command(const Invocation& invocation);
int fetch_command(const Invocation& invocation);
int cache_command(const Invocation& invocation);
int models_command(const Invocation& invocation);

int monitor_command(const Invocation& invocation);
/// This one starts MPI itself, after each rank has checked its own device.
int diagnose_command(const Invocation& invocation);
int compare_command(const Invocation& invocation);
int report_command(const Invocation& invocation);

int data_check_command(const Invocation& invocation);
int data_bench_command(const Invocation& invocation);
int data_pack_command(const Invocation& invocation);
int data_index_command(const Invocation& invocation);
int data_preview_command(const Invocation& invocation);

// These two parse their own arguments, which are not in the option table.
int launch_command(const std::vector<std::string>& arguments);
int as_command(const std::vector<std::string>& arguments);

/// Makes a launcher's command begin with a program's path. It may begin with one of our commands,
/// or with a replaced tool's script.
void resolve_program(std::vector<std::string>& command);

struct Subcommand {
  /// The name has one word, or two as in "data check".
  std::string name;
  Command command;
  std::string summary;
  int (*run)(const Invocation&);
  /// The help's sentence on the arguments that are not flags. If it is empty, the command takes
  /// none.
  std::string paths = {};
  /// The help ends with this.
  std::string remark = {};
};

[[nodiscard]] CommandHelp help_of(const Subcommand& command);

/// Parses what follows the command's name, and lays the flags over the file that --config names.
/// Returns nothing if it printed the help instead.
[[nodiscard]] std::optional<Invocation> parse_arguments(const Subcommand& command,
                                                        std::vector<std::string> arguments);

/// Runs `work`, and returns its exit code or that of the error that it throws.
[[nodiscard]] ExitStatus exit_status_of(const std::function<int()>& work);

/// Does `work` unless `parsing` has failed. Even bad flags wait for the other ranks, so that they
/// are reported once and nobody is left behind.
[[nodiscard]] int run_with_other_ranks(const ExitStatus& parsing, double stall_timeout,
                                       const std::function<int(RankSession&)>& work);

}  // namespace residua::cli
