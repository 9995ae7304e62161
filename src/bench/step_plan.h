#pragma once

#include "engine/events.h"

namespace residua {

struct RunSetup;

/// An operation for which the back end found only an implementation that it expects to be slow.
struct WeakPlan {
  std::string operation;
  std::string implementation;
  std::string reason;
};

/// What bench --plan-for finds out about a step by compiling it. None of it is measured.
struct StepPlan {
  RunSummary run;
  bool forward_only = false;
  Index launches = 0;
  /// The total size of all launches' operands, which is the memory traffic if no cache held any.
  Index bytes_per_step = 0;
  Index planned_bytes = 0;
  /// The memory that a run demands up front, before it has chosen its kernels and fusions.
  Index needed_bytes = 0;
  /// The part of the chip's memory that programs may use.
  Index available_bytes = 0;
  /// This is 0 if not even two images fit.
  Index largest_batch_size = 0;
  std::vector<WeakPlan> weak_plans = {};

  [[nodiscard]] bool fits() const { return needed_bytes <= available_bytes; }
};

/// Lowers the step that run_benchmark() would time. It allocates nothing on the device.
[[nodiscard]] StepPlan plan_step(const RunSetup& setup);

}  // namespace residua
