#pragma once

#include "base/json.h"

namespace residua {

/// A board's status for a terminal: a line for each processor, GPU and MIG instance.
[[nodiscard]] std::string node_table(const Json& status);

}  // namespace residua
