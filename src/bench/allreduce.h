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
  /// The slowest rank's time in each repeat.
  std::vector<double> samples = {};
  /// How many elements this rank got wrong.
  double wrong_sums = 0;
};

struct AllReduceOutcome {
  DeviceInfo device;
  std::vector<Placement> placements;
  Index ranks = 1;
  std::vector<AllReduceTiming> timings = {};
  std::vector<Check> checks = {};

  /// A single rank has nobody to exchange with, so it has measured nothing and cannot pass.
  [[nodiscard]] Verdict verdict() const {
    const Verdict sums = verdict_of(checks);
    return ranks == 1 && sums == Verdict::pass ? Verdict::inconclusive : sums;
  }
};

/// Checks and times a sum of `count` floats over the back end's world. It is collective.
[[nodiscard]] AllReduceTiming time_message(Backend& backend, Index count, Index repeats);

/// Checks and times the all-reduce that training uses, in fp32, from 4 bytes to 256 MiB.
[[nodiscard]] AllReduceOutcome time_all_reduce(const Request& request, World& world,
                                               const EventSink& sink);

}  // namespace residua
