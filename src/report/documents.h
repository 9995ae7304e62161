#pragma once

#include "base/json.h"
#include "engine/events.h"

// What every JSON result begins with, for the files of this room that write one.
namespace residua {

[[nodiscard]] Json first_label_of(const std::optional<Numbering>& numbering);
[[nodiscard]] Json placement_of(const std::vector<Placement>& placements);
[[nodiscard]] double mebibytes(Index bytes);

[[nodiscard]] Json document(const char* command);
[[nodiscard]] Json document(const char* command, const DeviceInfo& device,
                            std::optional<Precision> precision);
[[nodiscard]] Json document(const char* command, const RunSummary& run);

}  // namespace residua
