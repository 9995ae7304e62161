#pragma once

#include <cuda_runtime_api.h>

#include "backend/backend.h"

namespace residua::cuda {

using Solver = std::function<void(SymmetricProblem&)>;

/// Loads cuSOLVER, or fails. The back end must outlive the result.
[[nodiscard]] Solver open_cusolver(Backend& backend, cudaStream_t stream);

[[nodiscard]] bool cusolver_is_installed();

}  // namespace residua::cuda
