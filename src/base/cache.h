#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Answers kept between runs, under RESIDUA_CACHE or else the XDG cache folder. Each has a file of
// its own, so many processes may write at once. A damaged or read-only cache only costs time.
namespace residua {

/// Absent if no variable names one. It need not exist.
[[nodiscard]] std::optional<std::filesystem::path> cache_folder();

/// Where the file for `key` belongs. Its folder need not exist.
[[nodiscard]] std::optional<std::filesystem::path> cache_file(std::string_view topic,
                                                              std::string_view key);

[[nodiscard]] std::optional<std::string> read_cached(std::string_view topic, std::string_view key);
/// The answer is the pieces joined.
void write_cached(std::string_view topic, std::string_view key,
                  const std::vector<std::string_view>& pieces);

}  // namespace residua
