#pragma once

#include "backend/audit/check.h"
#include "config/request.h"
#include "engine/events.h"

namespace residua {

struct AllReduceTiming {
  Index bytes = 0;
  /// The median, on the slowest rank.
  double seconds = 0;
  /// Bytes a second, times 2(n - 1) / n for n ranks: what each link carries, as nccl-tests has it.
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
