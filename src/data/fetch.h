#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/download.h"
#include "data/notices.h"

// These download the public data sets that Residua knows by name.
namespace residua {

[[nodiscard]] std::vector<std::string> fetchable_data_sets();
/// Lists the paths that their files get, relative to the cache.
[[nodiscard]] std::vector<std::string> cached_data_set_files();

/// Downloads what the cache lacks of one of fetchable_data_sets(), and returns the path to open.
/// `check_cached` first deletes what is there but damaged, which takes a pass over it.
[[nodiscard]] std::filesystem::path fetch_data_set(const std::string& name, const Notices& notices,
                                                   bool check_cached = false);

/// Returns `given` as a path. If no such path exists and it names a public set, fetches that set.
[[nodiscard]] std::filesystem::path locate_data(const std::string& given, const Notices& notices);

/// Makes the download show its progress and its warnings. `notices` must outlive it.
[[nodiscard]] Download with_notices(Download wanted, const Notices& notices);

}  // namespace residua
