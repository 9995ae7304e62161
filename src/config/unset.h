// The values that a setting holds when its option has none.
#pragma once

#include <limits>
#include <optional>
#include <string>

#include "base/index.h"

namespace residua {

inline constexpr Index unset = -1;
inline constexpr double never = std::numeric_limits<double>::infinity();

// These convert to the optionals that the rooms above take.
[[nodiscard]] inline std::optional<Index> if_set(Index number) {
  return number == unset ? std::nullopt : std::optional(number);
}
[[nodiscard]] inline std::optional<std::string> if_set(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

}  // namespace residua
