#pragma once

#include <cuda_runtime_api.h>

#include "base/error.h"

namespace residua::cuda {

inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next kernel's check would report this one again.
  fail("CUDA failed while {}: {}. {}", doing, cudaGetErrorString(status),
       status == cudaErrorMemoryAllocation
           ? "Lower --batch-size, and see with nvidia-smi what else uses the GPU."
           : "Check the driver with nvidia-smi.");
}

}  // namespace residua::cuda
