#pragma once

/// Marks arithmetic that the CPU's and the GPU's kernels share.
#ifdef __CUDACC__
#define RESIDUA_HOST_AND_DEVICE __host__ __device__
#else
#define RESIDUA_HOST_AND_DEVICE
#endif
