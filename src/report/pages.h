#pragma once

#include <filesystem>
#include <string>
#include <vector>

// The two HTML pages. Each is one file, made of those in web/, and fetches nothing from elsewhere.
namespace residua {

[[nodiscard]] std::string live_page();

/// Draws runs' folders and JSON results. A source that has nothing to draw is a data error.
[[nodiscard]] std::string report_page(const std::vector<std::filesystem::path>& sources);

}  // namespace residua
