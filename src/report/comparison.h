// The result of compare, for people and as JSON and CSV.
#pragma once

#include "base/json_fwd.h"
#include "bench/compare.h"
#include "telemetry/readings.h"

namespace residua {

// These give "-" or null for a value that is missing.
[[nodiscard]] std::string change_cell(const std::optional<Change>& change);
[[nodiscard]] std::string rate_cell(const Figure& rate);
[[nodiscard]] Json change_json(const std::optional<Change>& change);

[[nodiscard]] std::string comparison_summary(const Comparison& comparison);
[[nodiscard]] std::string comparison_json(const Comparison& comparison);
[[nodiscard]] std::string comparison_csv(const Comparison& comparison);

}  // namespace residua
