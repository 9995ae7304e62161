#pragma once

#include "base/json_fwd.h"
#include "engine/events.h"

// The parts that several JSON documents share.
namespace residua {

/// Returns the keys validation_is_test and left_out.
[[nodiscard]] Json reading_of(const DataSummary& data);
[[nodiscard]] Json first_label_of(const std::optional<Numbering>& numbering);
[[nodiscard]] Json placement_of(const std::vector<Placement>& placements);
[[nodiscard]] Json validation_fields(const std::optional<Scores>& scores);
[[nodiscard]] double mebibytes(Index bytes);

// These return the keys with which a command's result begins.
[[nodiscard]] Json document(const char* command);
[[nodiscard]] Json document(const char* command, const DeviceInfo& device,
                            std::optional<Precision> precision);
[[nodiscard]] Json document(const char* command, const RunSummary& run);

}  // namespace residua
