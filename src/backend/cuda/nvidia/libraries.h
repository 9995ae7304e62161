// Loads and checks NVIDIA's libraries before their first use. cuDNN calls abort() when it misses
// one of its parts or cuBLASLt, so those must be known to be there.
#pragma once

#include <map>
#include <string>

namespace residua::cuda {

/// Loads all that cuDNN needs, and fails unless this cuDNN has kernels for the chip. No other
/// function of cuDNN may be called first. `capability` is 10 * major + minor.
void prepare_cudnn(int capability);

/// Fails unless there is a driver that is new enough for this module.
void require_driver();

// Each loads a library for good, or fails with the remedy.
[[nodiscard]] void* open_nccl_library();
[[nodiscard]] void* open_nvjpeg_library();
[[nodiscard]] void* open_cusolver_library();

[[nodiscard]] std::map<std::string, std::string> library_versions();

}  // namespace residua::cuda
