#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace residua {

using Json = nlohmann::ordered_json;

inline constexpr int schema_version = 1;

/// A file's name need not be UTF-8, but JSON must be.
[[nodiscard]] inline std::string text_of(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

template <class T>
[[nodiscard]] Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// Empty unless `object` has a number under `key`.
[[nodiscard]] inline std::optional<double> number_in(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_number()) return std::nullopt;
  return found->get<double>();
}

}  // namespace residua
