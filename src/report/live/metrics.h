#pragma once

#include "base/json.h"

namespace residua {

/// A board's status in Prometheus's text format. What is unknown or stale is left out.
[[nodiscard]] std::string prometheus_metrics(const Json& status);

}  // namespace residua
