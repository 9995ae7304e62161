// What the text of one cell of a table means.
#pragma once

#include <optional>
#include <string_view>

namespace residua {

/// Reads 0 and 1 in any spelling, true and false, and yes and no.
[[nodiscard]] std::optional<bool> truth_of(std::string_view cell);

/// Tells whether a cell is empty, or holds what some tool writes for a missing value, such as NA.
[[nodiscard]] bool is_missing(std::string_view cell);

/// Reads a finite number, and takes a comma for its decimal mark.
[[nodiscard]] std::optional<double> number_in(std::string_view cell);

}  // namespace residua
