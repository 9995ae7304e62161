#pragma once

#include <optional>
#include <string>
#include <string_view>

// Small answers kept between runs, under RESIDUA_CACHE or else the XDG cache folder. Each has a
// file of its own, so many processes may write at once. A damaged or read-only cache only costs
// time.
namespace residua {

[[nodiscard]] std::optional<std::string> read_cached(std::string_view topic, std::string_view key);
void write_cached(std::string_view topic, std::string_view key, std::string_view answer);

}  // namespace residua
