#pragma once

#include <map>
#include <string>
#include <vector>

#include "train/run_config.h"

namespace residua {

/// The flags of bench that take a list.
[[nodiscard]] bool takes_list(const std::string& flag);

struct SweepPoint {
  /// Those that vary, as a user would write them.
  std::string flags;
  RunConfig config;
};

/// Every combination of `lists`, which are by flag, laid over `common`. The whole of them comes
/// --repeat times, so that a drift of the machine touches all alike.
[[nodiscard]] std::vector<SweepPoint> expand_sweep(const RunConfig& common,
                                                   const std::map<std::string, std::string>& lists);

}  // namespace residua
