#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/download.h"
#include "data/notices.h"

// The public data sets that are known by name.
namespace residua {

[[nodiscard]] std::vector<std::string> fetchable_data_sets();

/// Downloads what the cache lacks of one of those, and gives the path to open.
[[nodiscard]] std::filesystem::path fetch_data_set(const std::string& name, const Notices& notices);

/// What the user gave, unless nothing lies there and it is such a name.
[[nodiscard]] std::filesystem::path locate_data(const std::string& given, const Notices& notices);

/// Downloads, and tells `notices` how far it has come.
void download_showing_progress(Download wanted, const Notices& notices);

}  // namespace residua
