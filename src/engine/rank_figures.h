#pragma once

#include <set>

#include "backend/audit/check.h"
#include "comm/world.h"
#include "engine/events.h"
#include "telemetry/meter.h"

// Joins what each rank has measured. Every function is collective, and gives every rank the result.
namespace residua {

[[nodiscard]] std::vector<RankTimes> gather_times(World& world, const RankTimes& own);
/// Sample by sample.
[[nodiscard]] std::vector<double> slowest_of_ranks(World& world, std::vector<double> own);
/// For each name, the different values with commas between. None may hold a line's end.
[[nodiscard]] std::map<std::string, std::string> with_other_ranks_values(
    World& world, const std::map<std::string, std::string>& own);
/// This rank's passed checks, and every rank's failed ones under its name.
[[nodiscard]] std::vector<Check> with_other_ranks_failures(World& world, std::vector<Check> own);
/// `images` counts all ranks'. Ranks `on_host` processors read the same counters, which count once.
[[nodiscard]] EnergyUse gather_energy(World& world, const Consumption& own, bool on_host,
                                      Index images);
/// Returns the positions of the images that any rank has skipped.
[[nodiscard]] std::set<Index> skipped_by_any(World& world, const std::set<Index>& own);

}  // namespace residua
