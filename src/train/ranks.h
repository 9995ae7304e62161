#pragma once

#include "train/job.h"

// What a job's ranks must settle among themselves.
namespace residua {

/// Takes this rank's share of the cores, opens its device and connects it to the others'. Two ranks
/// on one GPU are refused. A single process takes the GPU of `local_rank`.
void place_rank(Job& job, Task task, int local_rank = 0);

/// How many threads compute, on a rank that has that many cores.
[[nodiscard]] Index computing_threads(int cores);

void refuse_shared_devices(const std::vector<Placement>& placements);

/// Refuses ranks whose version, options, data or kind of device differ from rank 0's.
void check_ranks_agree(const Job& job, Task task);

/// Gives every rank rank 0's weights and optimizer state.
void broadcast_state(Engine& engine);

/// Of the parameters and statistics.
[[nodiscard]] std::uint32_t weights_checksum(Engine& engine);

/// Whether all ranks hold the same parameters and statistics, bit for bit.
[[nodiscard]] bool ranks_hold_the_same_weights(Engine& engine);

/// The images that any rank has skipped.
[[nodiscard]] std::set<Index> skipped_by_any(World& world, const std::set<Index>& own);

}  // namespace residua
