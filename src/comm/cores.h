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

/// Divides `mask` equally between all the host's ranks, and returns the part of the rank at index
/// `own`. Each rank first gets cores that are `near` its GPU, then others in the same socket, and
/// then what is left, so that no core goes unused for having no GPU near it.
[[nodiscard]] CoreList share_near_gpus(const CoreList& mask, const std::vector<CoreList>& near,
                                       std::size_t own, const Topology& topology);

/// Returns at most one thread for each physical core, with the processors to pin them to. There are
/// none if the share has not as many threads as processors, since others may then use those too.
[[nodiscard]] CoreShare without_sibling_threads(const CoreShare& share,
                                                const Topology& topology = Topology());

struct CoreAssignment {
  CoreShare share;
  /// This is set if the launcher's binding leaves most of the host idle, or a rank far from its
  /// GPU.
  std::optional<std::string> warning;
};

/// What a rank tells the others on its host.
struct CoreClaim {
  CoreList mask;
  /// The PCI address of the rank's GPU, or empty if it has none.
  std::string gpu = {};
};

[[nodiscard]] CoreAssignment plan_cores(const std::vector<CoreClaim>& claims, std::size_t own,
                                        const Topology& topology = Topology());

/// Agrees on cores with the host's other ranks. It is collective. With `bind`, it confines the
/// process to this rank's cores.
[[nodiscard]] CoreAssignment assign_cores(World& world, const std::string& gpu_address, bool bind);

/// Formats the cores as ranges, as in "0-3,8".
[[nodiscard]] std::string describe_cores(const CoreList& cores);

}  // namespace residua
