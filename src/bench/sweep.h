#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/request.h"

namespace residua {

struct SweepPoint {
  /// Those that vary, as a user would write them.
  std::string flags;
  Request request;
};

/// Every combination of `lists`, which are by flag, laid over `common`. The whole of them comes
/// --repeat times, so that a drift of the machine touches all alike.
[[nodiscard]] std::vector<SweepPoint> expand_sweep(const Request& common,
                                                   const std::map<std::string, std::string>& lists);

}  // namespace residua
