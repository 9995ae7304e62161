// The text forms of the JSON that Board::status() returns.
#pragma once

#include <string>

#include "base/json_fwd.h"

namespace residua {

/// Formats the status for a terminal, with a line for each processor, GPU and MIG instance.
[[nodiscard]] std::string node_table(const Json& status);

/// Formats the status in Prometheus's text format. What is unknown or stale is left out.
[[nodiscard]] std::string prometheus_metrics(const Json& status);

}  // namespace residua
