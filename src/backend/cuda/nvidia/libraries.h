// Loads and checks NVIDIA's libraries before their first use. cuDNN calls abort() when it misses
// one of its parts or cuBLASLt, so those must be known to be there. The other libraries are
// opened only when a run needs them, so that a machine without them can still do everything else.
#pragma once

#include <cuda_runtime_api.h>

#include "backend/cuda/gpu_decoder.h"
#include "backend/cuda/nccl.h"
#include "backend/nvidia_libraries.h"
#include "base/modules.h"

/// Declares a member that points to the vendor's function of the same name, with the type that the
/// vendor's header gives it. The function is looked up in `library`, an earlier member.
// NOLINTBEGIN(*-macro-parentheses): the argument is a name that is being declared.
#define RESIDUA_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find_symbol(library, #name))
// NOLINTEND(*-macro-parentheses)

namespace residua::cuda {

inline constexpr int cuda_major = CUDART_VERSION / 1000;

/// Returns the handle of cuDNN's main library, which the first call loads, or fails with the
/// remedy.
[[nodiscard]] void* cudnn_library();

/// Loads all that cuDNN needs, and fails unless this cuDNN has kernels for the chip. No other
/// function of cuDNN may be called first. `capability` is 10 * major + minor.
void prepare_cudnn(int capability);

/// Fails unless there is a driver that is new enough for this module.
void require_driver();

[[nodiscard]] std::map<std::string, std::string> library_versions();

/// Loads a library permanently, or fails with a message that begins with `needed_for`.
[[nodiscard]] void* open_library(NvidiaLibrary library, const std::string& needed_for);
/// Returns the name on PyPI of a part of the CUDA toolkit, such as "cublas".
[[nodiscard]] std::string toolkit_wheel(const char* name, int major = cuda_major);

/// Loads NCCL, or fails with the remedy.
[[nodiscard]] NcclApi load_nccl();

/// Loads nvJPEG, or fails with the remedy. `device` must be this thread's current one.
[[nodiscard]] std::unique_ptr<JpegLibrary> open_nvjpeg(int device, Index largest_copy);

using Multiplier = std::function<Kernel(const MatrixProducts&)>;

/// Loads cuBLAS, or fails with the remedy. The back end must outlive the result and its kernels.
[[nodiscard]] Multiplier open_cublas(Backend& backend, cudaStream_t stream);

using Solver = std::function<void(SymmetricProblem&)>;

/// Loads cuSOLVER, or fails with the remedy. The back end must outlive the result.
[[nodiscard]] Solver open_cusolver(Backend& backend, cudaStream_t stream);
[[nodiscard]] bool cusolver_is_installed();

}  // namespace residua::cuda
