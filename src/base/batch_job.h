// What Slurm and PBS say about the job that this process runs in, through their variables.
#pragma once

#include <optional>
#include <string>

#include "base/index.h"

namespace residua {

/// Reads a variable that holds one count, or Slurm's list of a count for each node, such as
/// "4(x2),3". Of a list it returns the first.
[[nodiscard]] std::optional<Index> count_for_first_node(const char* name);

[[nodiscard]] std::optional<std::string> batch_job_id();

/// Returns how many of this host's cores the job has been given.
[[nodiscard]] std::optional<Index> granted_cores(int ranks_on_host);

/// Returns how many GPUs the job has asked for on each of its `nodes`, or 0 if they have unequally
/// many.
[[nodiscard]] std::optional<Index> granted_gpus_per_node(Index nodes);

/// Returns this host's position among the job's nodes, from 0.
[[nodiscard]] std::optional<Index> own_node_in_job();

/// Cuts off the domain, as batch systems do in their nodes' names. An IP address stays whole.
[[nodiscard]] std::string short_host_name(const std::string& host);

}  // namespace residua
