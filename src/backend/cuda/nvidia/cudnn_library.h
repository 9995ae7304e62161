#pragma once

#include "backend/cuda/conv_library.h"
#include "backend/cuda/nvidia/descriptor.h"

namespace residua::cuda {

/// cuDNN on the handle's device and stream. The handle must outlive all plans. A plan that cannot
/// be built for a reason that may pass is left out, and `on_failure` is told why.
[[nodiscard]] ConvLibrary cudnn_library(cudnnHandle_t handle, Index gpu_bytes, Warn on_failure);

/// cuDNN for a device that is only described, in its JSON. The plans are real but cannot be bound.
[[nodiscard]] ConvLibrary cudnn_library_without_device(const std::string& description,
                                                       Index gpu_bytes);

}  // namespace residua::cuda
