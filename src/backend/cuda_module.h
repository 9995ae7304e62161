#pragma once

#include "backend/planner.h"

namespace residua {

/// What libresidua-cuda12.so and libresidua-cuda13.so hand over. They are loaded on demand, so that
/// one installation also runs where there is no CUDA.
struct CudaModule {
  /// The rest is C++, so it is only used if this is our own version.
  const char* version;
  std::unique_ptr<Backend> (*open)(bool deterministic, int local_rank);
  Planner (*planner)(const std::string& chip);
};

// Each tries the module for CUDA 13 and then for 12. If neither works, the error says why.
[[nodiscard]] std::unique_ptr<Backend> open_cuda(bool deterministic, int local_rank);
[[nodiscard]] Planner open_cuda_planner(const std::string& chip);

}  // namespace residua
