// What the cache holds, for `residua cache`. RESIDUA_CACHE may name a folder that also holds other
// things, so a file counts only if it has a name and a place that Residua gives.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/index.h"

namespace residua {

struct CachePart {
  std::string name;
  std::string description;
  std::vector<std::filesystem::path> files = {};
  Index bytes = 0;
};

/// Returns every part, empty ones too.
[[nodiscard]] std::vector<CachePart> cache_contents(const std::filesystem::path& cache);

/// Deletes the part's files but those that a running job reads, and the folders below `cache` that
/// this leaves empty.
void clear_cache_part(const std::filesystem::path& cache, const CachePart& part);

}  // namespace residua
