#pragma once

#include "backend/cuda/gpu_backend.h"

namespace residua::cuda {

/// Returns the fastest of the library's plans that gives correct results. Under --deterministic or
/// --plan-for nothing is timed, and the result is the library's first suggestion.
[[nodiscard]] std::optional<ConvPlan> choose_plan(GpuBackend& gpu, const ConvSpec& spec);

}  // namespace residua::cuda
