#pragma once

#include <string>

#include "engine/events.h"
#include "residua/prediction.h"

namespace residua {

/// Quotes as RFC 4180 asks. Text that a spreadsheet would run as a formula gets a ' before it.
[[nodiscard]] std::string csv_cell(std::string_view text);

[[nodiscard]] std::string predictions_csv(const std::vector<Prediction>& predictions);
/// Writes a row for each true class: its totals, and then a column for each predicted class.
[[nodiscard]] std::string confusion_csv(const Confusion& confusion);

}  // namespace residua
