#pragma once

#include <filesystem>
#include <string>
#include <vector>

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
  std::map<std::string, std::string> lists = {};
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

int monitor_command(const Invocation& invocation);
/// It joins the other ranks itself, after its own part.
int diagnose_command(const Invocation& invocation);
int compare_command(const Invocation& invocation);
int report_command(const Invocation& invocation);

int data_check_command(const Invocation& invocation);
int data_bench_command(const Invocation& invocation);
int data_pack_command(const Invocation& invocation);
int data_index_command(const Invocation& invocation);
int data_preview_command(const Invocation& invocation);

// These have flags of their own.
int launch_command(const std::vector<std::string>& arguments);
int as_command(const std::vector<std::string>& arguments);

/// Makes a launcher's command begin with a program's path. It may begin with one of our commands,
/// or with a replaced tool's script.
void resolve_program(std::vector<std::string>& command);

struct Subcommand {
  /// One word, or two.
  std::string name;
  Command command;
  std::string summary;
  int (*run)(const Invocation&);
  /// What the arguments that are not flags mean. Empty if it takes none.
  std::string paths = {};
  /// The end of its help.
  std::string remark = {};
};

}  // namespace residua::cli
