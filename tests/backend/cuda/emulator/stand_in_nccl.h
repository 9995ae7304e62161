#pragma once

#include "backend/cuda/nccl.h"

namespace residua::testing {

/// Our NCCL code over a stand-in that reduces through `world`. As on a GPU, a result comes only
/// when the side stream is rejoined. It fails if the ranks' calls differ, if a call is not ordered
/// after the main stream, or if its input changes before it is done.
[[nodiscard]] std::unique_ptr<cuda::Nccl> make_stand_in_nccl(World& world);

}  // namespace residua::testing
