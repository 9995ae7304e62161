#pragma once

#include <filesystem>
#include <string>
#include <vector>

// The two HTML pages. Each is one file, made of those in web/, and fetches nothing from elsewhere.
namespace residua {

[[nodiscard]] std::string live_page();

/// Of runs' folders and of JSON results.
[[nodiscard]] std::string report_page(const std::vector<std::filesystem::path>& sources);

}  // namespace residua
