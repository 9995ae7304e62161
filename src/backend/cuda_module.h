#pragma once

#include "backend/planner.h"

namespace residua {

struct CudaRequest {
  bool deterministic = false;
  /// Which of the visible GPUs to take, counting round if there are fewer.
  int local_rank = 0;
  Warn warn = [](const std::string& /*text*/) {};
};

/// What libresidua-cuda12.so and libresidua-cuda13.so hand over. They are loaded on demand, so that
/// one installation also runs where there is no CUDA.
struct CudaModule {
  /// The rest is C++, so it is only used if this is our own version.
  const char* version;
  std::unique_ptr<Backend> (*open)(const CudaRequest& request);
  std::unique_ptr<Backend> (*open_described)(const std::string& chip, const CudaRequest& request);
  Planner (*planner)(const std::string& chip);
};

// Each tries the module for CUDA 13 and then for 12. If neither works, the error says why.
[[nodiscard]] std::unique_ptr<Backend> open_cuda(const CudaRequest& request);
/// A back end that lowers graphs for a chip such as "sm_90" with no GPU or driver, and runs
/// nothing.
[[nodiscard]] std::unique_ptr<Backend> open_described_cuda(const std::string& chip,
                                                           const CudaRequest& request);
[[nodiscard]] Planner open_cuda_planner(const std::string& chip);

}  // namespace residua
