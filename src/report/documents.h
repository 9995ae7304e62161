#pragma once

#include <nlohmann/json.hpp>

#include "train/events.h"

// What every JSON result begins with, for the files of this room that write one.
namespace residua {

using Json = nlohmann::ordered_json;

inline constexpr int schema_version = 1;

/// A file's name need not be UTF-8, but JSON must be.
[[nodiscard]] std::string text_of(const Json& json, int indent = 2);

template <class T>
[[nodiscard]] Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

[[nodiscard]] Json first_label_of(const std::optional<Numbering>& numbering);
[[nodiscard]] Json placement_of(const std::vector<Placement>& placements);
[[nodiscard]] double mebibytes(Index bytes);

[[nodiscard]] Json document(const char* command);
[[nodiscard]] Json document(const char* command, const DeviceInfo& device,
                            std::optional<Precision> precision);
[[nodiscard]] Json document(const char* command, const RunSummary& run);

}  // namespace residua
