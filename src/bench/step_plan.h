#pragma once

#include "engine/events.h"

namespace residua {

struct RunSetup;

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
  /// The sizes of each launch's operands, as if no cache held any.
  Index bytes_per_step = 0;
  Index planned_bytes = 0;
  /// What a run makes sure of before it has chosen its plans and fusions.
  Index needed_bytes = 0;
  /// What programs may take of the chip's memory.
  Index available_bytes = 0;
  /// Zero if not even two images fit.
  Index largest_batch_size = 0;
  std::vector<WeakPlan> weak_plans = {};

  [[nodiscard]] bool fits() const { return needed_bytes <= available_bytes; }
};

/// Lowers what run_benchmark() would time. It allocates nothing on the job's device.
[[nodiscard]] StepPlan plan_step(const RunSetup& setup);

}  // namespace residua
