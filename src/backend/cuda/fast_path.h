#pragma once

#include "backend/cuda/gpu_backend.h"

namespace residua::cuda {

/// Returns the fused patterns that take_fast_path() would ask cuDNN for.
[[nodiscard]] std::vector<ConvSpec> possible_fusions(const Graph& graph);

/// Folds batch norms into cuDNN's convolutions wherever a trial shows the same results in less
/// time. On entry, `launches` has one launch for each operation of `graph`.
void take_fast_path(GpuBackend& gpu, const Graph& graph, std::vector<Launch>& launches);

}  // namespace residua::cuda
