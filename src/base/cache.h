#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The cache keeps results between runs, under RESIDUA_CACHE or else the XDG cache folder. Each
// entry is a file of its own that is replaced atomically, so many processes may write at once
// without a lock. An entry from write_cached() begins with its key and a checksum, so a hash
// collision or a damaged file is only a miss.
namespace residua {

using CacheFolder = std::optional<std::filesystem::path>;

/// Returns nothing if none of RESIDUA_CACHE, XDG_CACHE_HOME and HOME is set. The folder need not
/// exist. A thread that may not read the environment passes this to the functions below.
[[nodiscard]] CacheFolder cache_folder();

/// Returns the path of the entry for `key`. Its folder need not exist.
[[nodiscard]] std::optional<std::filesystem::path> cache_file(
    std::string_view topic, std::string_view key, const CacheFolder& folder = cache_folder());

/// Tells whether a file is named as cache_file() names them, perhaps with a suffix after a dot.
[[nodiscard]] bool is_cache_entry(const std::filesystem::path& file);

[[nodiscard]] std::optional<std::string> read_cached(std::string_view topic, std::string_view key,
                                                     const CacheFolder& folder = cache_folder());
/// Stores the pieces, joined, as one entry. A failure to write is ignored.
void write_cached(std::string_view topic, std::string_view key,
                  const std::vector<std::string_view>& pieces,
                  const CacheFolder& folder = cache_folder());

}  // namespace residua
