#pragma once

#include "bench/allreduce.h"
#include "bench/benchmark.h"

namespace residua {

/// Has a row for each run.
[[nodiscard]] std::string bench_csv(std::span<const BenchOutcome> runs);
/// Has a row for each size of message.
[[nodiscard]] std::string allreduce_csv(const AllReduceOutcome& outcome);

}  // namespace residua
