#pragma once

#include "backend/cuda/gpu_backend.h"

namespace residua::cuda {

/// The fastest of the library's plans that gives the right results, since cuDNN has shipped wrong
/// ones. Under --deterministic, and on a chip that is only described, its first suggestion.
[[nodiscard]] std::optional<ConvPlan> choose_plan(GpuBackend& gpu, const ConvSpec& spec);

}  // namespace residua::cuda
