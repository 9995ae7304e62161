#pragma once

#include <optional>
#include <string>

#include "train/job.h"

namespace residua {

/// What decides the weights that a job arrives at, as lines of "name: value": its recipe and its
/// data, but not where they are, nor on what or how many ranks it runs.
[[nodiscard]] std::string recipe_of(const Job& job);

/// The first line that differs, as "lr is 0.1 HERE and 0.2 THERE", if any does.
[[nodiscard]] std::optional<std::string> first_difference(const std::string& lines,
                                                          std::string_view here,
                                                          const std::string& others,
                                                          std::string_view there);

/// What must stay the same even under --extend.
[[nodiscard]] std::string extensible_part(const std::string& recipe);

}  // namespace residua
