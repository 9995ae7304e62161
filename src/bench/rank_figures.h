#pragma once

#include "backend/audit/check.h"
#include "comm/world.h"
#include "train/events.h"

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

}  // namespace residua
