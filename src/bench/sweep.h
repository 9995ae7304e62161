#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/request.h"

namespace residua {

/// Maps each option that was given several values to those, with commas between.
using SweepLists = std::map<std::string, std::string>;

[[nodiscard]] inline bool is_sweep_list(Command command, const Option& option,
                                        std::string_view value) {
  return command == Command::bench && option.has(trait::sweepable) &&
         value.find(',') != std::string_view::npos;
}

struct SweepPoint {
  /// The flags that vary across the sweep, as a user would write them.
  std::string flags;
  Request request;
};

/// Returns `common` with every combination of `lists`. --repeat repeats the whole sweep and not
/// each run, so that a drift of the machine touches all runs alike.
[[nodiscard]] std::vector<SweepPoint> expand_sweep(const Request& common, const SweepLists& lists);

}  // namespace residua
