#pragma once

#include <filesystem>
#include <vector>

#include "base/json.h"

namespace residua {

/// Sorts what the paths hold into "runs", "scores", "benchmarks", "networks" and "diagnoses", each
/// a list of what web/report.js draws. A path that holds none of these is a data error.
[[nodiscard]] Json read_report_sources(const std::vector<std::filesystem::path>& paths);

}  // namespace residua
