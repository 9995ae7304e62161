// Finds the columns of a table that hold targets, when the user has not named them. Its data errors
// name no file.
#pragma once

#include "data/layout/table_columns.h"

namespace residua {

/// Fills in `columns.label` from among `columns.spare`, if only one choice is plausible. Otherwise
/// the error gives the flags for each. It reads all of `text`, since in a sorted table a grade may
/// be 0 or 1 throughout the first rows.
void infer_target_columns(std::string_view text, const TableHead& head, const WantedTargets& wanted,
                          TableColumns& columns);

/// Returns advice on --task for a table whose `columns` look like targets, or else nothing.
[[nodiscard]] std::string advice_on_task(const TableHead& head,
                                         const std::vector<std::size_t>& columns);

}  // namespace residua
