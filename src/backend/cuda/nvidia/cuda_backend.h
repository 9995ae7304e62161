#pragma once

#include "backend/cuda_module.h"

namespace residua::cuda {

/// Throws, with the reason, if the GPU cannot run our kernels and cuDNN.
[[nodiscard]] std::unique_ptr<Backend> make_cuda_backend(const DeviceRequest& request);

}  // namespace residua::cuda
