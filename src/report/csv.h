#pragma once

#include <string>

#include "engine/events.h"
#include "residua/prediction.h"

namespace residua {

[[nodiscard]] std::string predictions_csv(const std::vector<Prediction>& predictions);
/// Writes a row for each true class: its totals, and then a column for each predicted class.
[[nodiscard]] std::string confusion_csv(const Confusion& confusion);

}  // namespace residua
