#pragma once

#include "backend/cuda/gpu_backend.h"

namespace residua::cuda {

/// The fastest of the library's plans whose results most of the others confirm, since cuDNN has
/// shipped wrong ones. Under --deterministic, its first deterministic suggestion.
[[nodiscard]] std::optional<ConvPlan> choose_plan(GpuBackend& gpu, const ConvSpec& spec);

}  // namespace residua::cuda
