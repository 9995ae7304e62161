// Shares a host's processors among its ranks, so that their threads do not compete.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/affinity.h"
#include "comm/world.h"

namespace residua {

struct CoreShare {
  CoreList cores;
  int threads = 1;
};

/// Returns the share of the rank at index `own`, given the affinity masks of all the host's ranks.
/// Ranks with the same mask divide it. Where masks only overlap, each rank keeps its mask and runs
/// fewer threads.
[[nodiscard]] CoreShare share_cores(const std::vector<CoreList>& masks, std::size_t own);

/// Returns at most one thread for each physical core, with the processors to pin them to. There are
/// none if the share has not as many threads as processors, since others may then use those too.
[[nodiscard]] CoreShare without_sibling_threads(const CoreShare& share,
                                                const Topology& topology = Topology());

struct CoreAssignment {
  CoreShare share;
  /// This is set if the launcher's binding leaves most of the host idle.
  std::optional<std::string> warning;
  /// This rank's index among the ranks on its host.
  int local_rank = 0;
};

/// Agrees on cores with the host's other ranks. It is collective. With `bind`, it pins the calling
/// thread, and those that it starts later, to this rank's cores.
[[nodiscard]] CoreAssignment assign_cores(World& world, bool bind);

/// Formats the cores as ranges, as in "0-3,8".
[[nodiscard]] std::string describe_cores(CoreList cores);

}  // namespace residua
