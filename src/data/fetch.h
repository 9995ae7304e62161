#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/download.h"
#include "data/notices.h"

// These download the public data sets that Residua knows by name.
namespace residua {

[[nodiscard]] std::vector<std::string> fetchable_data_sets();

/// Downloads what the cache lacks of one of fetchable_data_sets(), and returns the path to open.
[[nodiscard]] std::filesystem::path fetch_data_set(const std::string& name, const Notices& notices);

/// Returns `given` as a path. If no such path exists and it names a public set, fetches that set.
[[nodiscard]] std::filesystem::path locate_data(const std::string& given, const Notices& notices);

void download_showing_progress(Download wanted, const Notices& notices);

}  // namespace residua
