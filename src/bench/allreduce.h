#pragma once

#include "backend/audit/check.h"
#include "config/request.h"
#include "engine/events.h"

namespace residua {

struct AllReduceTiming {
  Index bytes = 0;
  /// The median over the repeats of the slowest rank's time.
  double seconds = 0;
  /// The bytes a second that each link carries, as nccl-tests defines it. For n ranks it is
  ///   bytes / seconds * 2 (n - 1) / n.
  double bus_bandwidth = 0;
};

struct AllReduceOutcome {
  DeviceInfo device;
  std::vector<Placement> placements;
  Index ranks = 1;
  std::vector<AllReduceTiming> timings = {};
  std::vector<Check> checks = {};
};

/// Checks and times the all-reduce that training uses, in fp32, from 4 bytes to 256 MiB.
[[nodiscard]] AllReduceOutcome time_all_reduce(const Request& request, World& world,
                                               const EventSink& sink);

}  // namespace residua
