#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/request.h"

namespace residua {

struct SweepPoint {
  /// The flags that vary across the sweep, as a user would write them.
  std::string flags;
  Request request;
};

/// Returns `common` with every combination of `lists`, which maps an option to its values with
/// commas between. --repeat repeats the whole sweep and not each run, so that a drift of the
/// machine touches all runs alike.
[[nodiscard]] std::vector<SweepPoint> expand_sweep(const Request& common,
                                                   const std::map<std::string, std::string>& lists);

}  // namespace residua
