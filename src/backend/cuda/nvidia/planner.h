#pragma once

#include "backend/planner.h"

namespace residua::cuda {

/// For a chip such as "sm_90", with no GPU or driver.
[[nodiscard]] Planner make_planner(const std::string& chip);

}  // namespace residua::cuda
