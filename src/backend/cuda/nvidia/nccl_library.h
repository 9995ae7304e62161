#pragma once

#include <cuda_runtime_api.h>

#include "backend/cuda/nccl.h"

namespace residua::cuda {

/// Loads NCCL, or fails saying why not.
[[nodiscard]] NcclApi load_nccl();

[[nodiscard]] std::unique_ptr<SideStream> make_side_stream(cudaStream_t main);

}  // namespace residua::cuda
