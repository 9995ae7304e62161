#pragma once

#include <string>

#include "engine/events.h"
#include "residua/prediction.h"

namespace residua {

/// Quoted as RFC 4180 asks. Text that a spreadsheet would take for a formula gets a ' before it.
[[nodiscard]] std::string csv_cell(std::string_view text);

[[nodiscard]] std::string predictions_csv(const std::vector<Prediction>& predictions);
/// A row for each true class, and after its totals a column for each predicted one.
[[nodiscard]] std::string confusion_csv(const Confusion& confusion);

}  // namespace residua
