#pragma once

#include "backend/cuda/conv_library.h"
#include "backend/cuda/nvidia/descriptor.h"

namespace residua::cuda {

/// Returns a pattern's operations, in the exact form that cuDNN's precompiled engines match.
[[nodiscard]] std::vector<Descriptor> cudnn_operations(const ConvSpec& spec);

/// Returns the identifier under which those operations name a role's tensor.
constexpr std::int64_t uid_of(Role role) { return static_cast<std::int64_t>(role) + 1; }

}  // namespace residua::cuda
