#pragma once

#include "base/json.h"
#include "telemetry/readings.h"

namespace residua {

/// docs/monitor.md lists the keys, which are a contract.
[[nodiscard]] Json node_json(const NodeReading& node);

}  // namespace residua
