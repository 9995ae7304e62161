// The functions that the module exports in its CudaModule table.
#pragma once

#include "backend/cuda_module.h"

namespace residua::cuda {

/// Throws, with the reason, if the GPU cannot run our kernels and cuDNN.
[[nodiscard]] std::unique_ptr<Backend> make_cuda_backend(const DeviceRequest& request);

/// These two plan for a chip such as "sm_90", with no GPU or driver (described_gpu.cpp).
[[nodiscard]] std::unique_ptr<Backend> make_described_gpu(const std::string& chip,
                                                          const DeviceRequest& request);
[[nodiscard]] Planner make_planner(const std::string& chip);

}  // namespace residua::cuda
