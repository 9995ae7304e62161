#pragma once

#include "bench/statistics.h"
#include "diagnose/evidence.h"

// Devices against their peers: those of the same name that do the same work. Each function gives
// one answer for each device, and nothing for a device that has no peer.
namespace residua {

/// Against the median of the others, round by round, so that what slows all at once cancels.
[[nodiscard]] std::vector<std::optional<Change>> alone_against_peers(
    const std::vector<Evidence>& devices);
/// Likewise, against those whose nodes hold as many.
[[nodiscard]] std::vector<std::optional<Change>> with_node_against_peers(
    const std::vector<Evidence>& devices);
/// From the timings before MPI, which were not made in rounds.
[[nodiscard]] std::vector<std::optional<Change>> own_against_peers(
    const std::vector<Evidence>& devices);

/// Likewise, from the last third of the soak.
[[nodiscard]] std::vector<std::optional<Change>> hot_against_peers(
    const std::vector<Evidence>& devices);

/// Where a node has too few GPUs, two ranks have taken the same. The later one fails.
void give_up_shared_gpus(std::vector<Evidence>& devices);

/// Among the devices that must agree bit for bit, itself included.
struct ChecksumVote {
  Index agreeing = 0;
  Index voters = 0;
  /// The largest number that agree on another checksum.
  Index opposing = 0;
};

[[nodiscard]] std::vector<ChecksumVote> checksum_votes(const std::vector<Evidence>& devices);

/// The median of `sorted` without one element that equals `own`.
[[nodiscard]] double median_of_others(const std::vector<double>& sorted, double own);

}  // namespace residua
