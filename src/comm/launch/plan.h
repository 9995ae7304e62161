// Turns a request for ranks into the command line of the MPI launcher that is installed.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "comm/launch/hosts.h"

namespace residua {

struct LaunchRequest {
  /// The default is a rank for each slot of the hosts, or else for each GPU or each of the batch
  /// job's tasks.
  std::optional<Index> ranks;
  /// This counts this host's GPUs. It is empty if the ranks are to compute on processors.
  std::function<Index()> count_gpus;
  /// If this is empty, the ranks run on the batch job's hosts, or else on this one.
  HostList hosts;
  /// This overrides `hosts`, and puts so many ranks on each of the batch job's first nodes. Ranks
  /// that fit on one node run on this host.
  std::optional<Index> ranks_per_node;
  /// Unless this is empty, it replaces `ranks` and the hosts' slots: every host gets so many ranks.
  std::optional<Index> ranks_on_every_host;
  std::optional<Index> ssh_port;
  std::optional<std::string> ssh_key;
  /// A program to use in place of ssh.
  std::optional<std::string> remote_shell;
  /// A launcher to use in place of the one on PATH.
  std::optional<std::string> launcher;
  std::vector<std::string> launcher_arguments;
  std::vector<std::string> command;
};

/// `residua launch --shielded PROGRAM...` becomes that program, with job_ending_signals blocked. It
/// is for launchers to call, and not for people.
inline constexpr const char* shield_flag = "--shielded";

/// A program to start, with no shell involved.
struct LaunchPlan {
  std::vector<std::string> arguments;
  /// The variables to set in addition to this process's own.
  std::map<std::string, std::string> variables;
  /// This is false if the program is the one rank itself.
  bool has_launcher = false;
  /// The command is one of ours that ends whether or not anybody reads its output.
  bool ends_by_itself = false;
};

/// Finds the launcher, tells its kind from its --version, and writes the request in its flags. A
/// single local rank gets no launcher.
[[nodiscard]] LaunchPlan plan_launch(const LaunchRequest& request);

/// Tells whether this process runs in a Slurm or PBS job.
[[nodiscard]] bool in_batch_job();

/// Formats the plan as a shell command.
[[nodiscard]] std::string describe_plan(const LaunchPlan& plan);

}  // namespace residua
