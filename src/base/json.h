// The JSON library and a few helpers, for .cpp files. A header includes base/json_fwd.h instead.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/json_fwd.h"

namespace residua {

inline constexpr int schema_version = 1;

/// Serializes with a final newline, and on one line if `indent` is -1. Bytes that are not UTF-8, as
/// a file's name may hold, are replaced.
[[nodiscard]] inline std::string text_of(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

template <class T>
[[nodiscard]] Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

[[nodiscard]] inline Json null_if_empty(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

/// Returns the number under `key`, or nothing if the key is missing or holds something else.
[[nodiscard]] inline std::optional<double> number_in(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_number()) return std::nullopt;
  return found->get<double>();
}

}  // namespace residua
