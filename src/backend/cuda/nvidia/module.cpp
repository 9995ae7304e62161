#include "backend/cuda/nvidia/cuda_backend.h"
#include "backend/cuda/nvidia/described_gpu.h"
#include "backend/cuda_module.h"

extern "C" __attribute__((visibility("default"))) const residua::CudaModule* residua_cuda_module() {
  static const residua::CudaModule table{RESIDUA_VERSION, residua::cuda::make_cuda_backend,
                                         residua::cuda::make_described_gpu,
                                         residua::cuda::make_planner};
  return &table;
}
