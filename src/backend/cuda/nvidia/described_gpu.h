// Planning for a chip such as "sm_90", with no GPU or driver.
#pragma once

#include "backend/cuda_module.h"

namespace residua::cuda {

[[nodiscard]] std::unique_ptr<Backend> make_described_gpu(const std::string& chip,
                                                          const DeviceRequest& request);

[[nodiscard]] Planner make_planner(const std::string& chip);

}  // namespace residua::cuda
