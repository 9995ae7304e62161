#pragma once

#include <set>

#include "backend/audit/check.h"
#include "comm/world.h"
#include "engine/events.h"
#include "telemetry/meter.h"

// Joins what each rank has measured. Every function is collective, and gives every rank the result.
namespace residua {

[[nodiscard]] std::vector<RankTimes> gather_times(World& world, const RankTimes& own);
/// Returns, for each position, the largest of the ranks' times.
[[nodiscard]] std::vector<double> slowest_of_ranks(World& world, std::vector<double> own);
/// Returns, for each name, the ranks' distinct values between commas. No value may hold a newline.
[[nodiscard]] std::map<std::string, std::string> with_other_ranks_values(
    World& world, const std::map<std::string, std::string>& own);
/// Returns this rank's passed checks, and every rank's failed ones with that rank's name.
[[nodiscard]] std::vector<Check> with_other_ranks_failures(World& world, std::vector<Check> own);
/// `images` is the total over all ranks. Ranks that read the same counters, those of a host's
/// processors or of a card with several tiles, count them once.
[[nodiscard]] EnergyUse gather_energy(World& world, const Consumption& own, Index images);
/// Returns the positions of the images that any rank has skipped.
[[nodiscard]] std::set<Index> skipped_by_any(World& world, const std::set<Index>& own);

}  // namespace residua
