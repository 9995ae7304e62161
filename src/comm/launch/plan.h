#pragma once

#include <map>
#include <optional>

#include "comm/launch/hosts.h"

namespace residua {

struct LaunchRequest {
  /// By default, all slots of the hosts or of the batch job.
  std::optional<Index> ranks;
  /// By default, the batch job's or this one.
  HostList hosts;
  /// In place of `hosts`: so many on each of the batch job's first nodes, or all on this one.
  std::optional<Index> ranks_a_node;
  std::optional<Index> ssh_port;
  std::optional<std::string> ssh_key;
  /// In place of ssh.
  std::optional<std::string> remote_shell;
  /// In place of the mpirun on PATH.
  std::optional<std::string> launcher;
  std::vector<std::string> launcher_arguments;
  std::vector<std::string> command;
};

/// A program to start, with no shell involved.
struct LaunchPlan {
  std::vector<std::string> arguments;
  /// Beyond this process's own.
  std::map<std::string, std::string> variables;
};

/// Finds the launcher, asks it which MPI it belongs to, and speaks its language.
[[nodiscard]] LaunchPlan plan_launch(const LaunchRequest& request);

/// Whether this is a Slurm or PBS job.
[[nodiscard]] bool in_batch_job();

/// As a line that a shell would take.
[[nodiscard]] std::string describe_plan(const LaunchPlan& plan);

}  // namespace residua
