#pragma once

#include "backend/cuda/conv_library.h"
#include "backend/cuda/nvidia/descriptor.h"

namespace residua::cuda {

/// Returns cuDNN on the handle's device and stream. The handle must outlive all plans. A plan whose
/// building fails for a transient reason is left out, and `on_failure` is told why.
[[nodiscard]] ConvLibrary cudnn_library(cudnnHandle_t handle, Index gpu_bytes, Warn on_failure);

/// Returns cuDNN for a device that describe_chip() has described. Its plans are real, but cannot be
/// bound.
[[nodiscard]] ConvLibrary cudnn_library_without_device(const std::string& description,
                                                       Index gpu_bytes);

/// Returns a pattern's operations (cudnn_patterns.cpp), in the exact form that cuDNN's precompiled
/// engines match.
[[nodiscard]] std::vector<Descriptor> cudnn_operations(const ConvSpec& spec);

/// Returns the identifier under which those operations name a role's tensor.
constexpr std::int64_t uid_of(Role role) { return static_cast<std::int64_t>(role) + 1; }

}  // namespace residua::cuda
