#pragma once

#include "backend/cuda/nccl.h"
#include "backend/cuda/nvidia/streams.h"

namespace residua::cuda {

/// Loads NCCL, or fails saying why not.
[[nodiscard]] NcclApi load_nccl();

[[nodiscard]] std::unique_ptr<SideStream> make_side_stream(const MainStream& main);

}  // namespace residua::cuda
