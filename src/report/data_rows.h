// The rows that say how data was read.
#pragma once

#include "data/summary.h"

namespace residua {

/// `data` is absent for synthetic images.
[[nodiscard]] std::string data_rows(const std::optional<DataSummary>& data);

/// These are the parts of data_rows(), for a report that puts more between them.
[[nodiscard]] std::string classes_row(const DataSummary& data);
[[nodiscard]] std::string split_rows(std::string_view label, const SplitSummary& split,
                                     const DataSummary& data);
[[nodiscard]] std::string left_out_rows(const DataSummary& data);

}  // namespace residua
