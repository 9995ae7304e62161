#pragma once

#include <cuda_runtime_api.h>

#include "base/error.h"

namespace residua::cuda {

inline const char* remedy_for(cudaError_t status) {
  switch (status) {
    case cudaErrorMemoryAllocation:
      return "Lower --batch-size, and see with nvidia-smi what else uses the GPU.";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      return "The CUDA module was built for another chip. Delete .deps/cuda and run ./run build "
             "beside this GPU, or name its chip in RESIDUA_CUDA_ARCHITECTURE.";
    case cudaErrorNoDevice:
      return "Check CUDA_VISIBLE_DEVICES, and that the job has asked for a GPU.";
    case cudaErrorStreamCaptureUnsupported:
    case cudaErrorStreamCaptureInvalidated:
      return "A library made a call that a graph cannot hold; another cuDNN or NCCL may not.";
    default:
      return "Check the driver with nvidia-smi.";
  }
}

inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Keeps this error from also failing the next kernel's check.
  fail("CUDA failed while {}: {}.", doing, cudaGetErrorString(status),
       Remedy("{}", remedy_for(status)));
}

}  // namespace residua::cuda
