#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace residua {

/// The shards that a pattern such as train-* or shard-{000..127}.tar matches, in order.
[[nodiscard]] std::vector<std::filesystem::path> files_matching(const std::string& pattern);

}  // namespace residua
