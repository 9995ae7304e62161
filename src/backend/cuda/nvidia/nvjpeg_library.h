#pragma once

#include <cuda_runtime_api.h>

#include "backend/cuda/gpu_decoder.h"

namespace residua::cuda {

/// Loads nvJPEG, or fails saying why not. `main` is the back end's stream.
[[nodiscard]] std::unique_ptr<JpegLibrary> open_nvjpeg(cudaStream_t main);

}  // namespace residua::cuda
