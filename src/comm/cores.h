#pragma once

#include <optional>
#include <string>
#include <vector>

#include "comm/world.h"

namespace residua {

/// Processors by their numbers, with those of one core and one socket next to each other.
using CoreList = std::vector<int>;

struct CoreShare {
  CoreList cores;
  int threads = 1;
};

/// One rank's part of a host whose ranks may use `masks`. Ranks with the same mask divide it; where
/// masks merely overlap, only the threads are shared out.
[[nodiscard]] CoreShare share_cores(const std::vector<CoreList>& masks, std::size_t own);

struct CoreAssignment {
  CoreShare share;
  /// Set if the launcher leaves most of the host idle.
  std::optional<std::string> warning;
  /// Among the host's ranks.
  int local_rank = 0;
};

/// Agrees with the host's other ranks on cores, and with `bind` moves this thread, and those that
/// it starts later, onto its own.
[[nodiscard]] CoreAssignment assign_cores(World& world, bool bind);

/// As in "0-3,8".
[[nodiscard]] std::string describe_cores(CoreList cores);

}  // namespace residua
