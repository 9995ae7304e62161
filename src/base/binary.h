#pragma once

#include <bit>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// These convert between numbers and the little-endian bytes that files and messages hold.
namespace residua {

static_assert(std::endian::native == std::endian::little);

/// Reads a T at `offset`. Bytes past the end count as zero, so no offset is out of bounds.
template <class T>
T number_at(std::string_view bytes, std::size_t offset = 0) {
  T value{};
  if (offset < bytes.size()) bytes.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
  return value;
}

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class Container>
std::string_view bytes_in(const Container& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Copies bytes into a container, as the inverse of bytes_in().
template <class Container>
Container values_in(std::string_view bytes) {
  Container values;
  values.resize(bytes.size() / sizeof values[0]);
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof values[0]);
  return values;
}

/// Joins strings, each after its length, so that they may hold any bytes.
inline std::string pack_strings(const std::vector<std::string>& strings) {
  std::string packed;
  for (const std::string& text : strings) packed += bytes_of(text.size()) + text;
  return packed;
}

inline std::vector<std::string> unpack_strings(std::string_view packed) {
  std::vector<std::string> strings;
  while (!packed.empty()) {
    strings.emplace_back(packed.substr(sizeof(std::size_t), number_at<std::size_t>(packed)));
    packed.remove_prefix(sizeof(std::size_t) + strings.back().size());
  }
  return strings;
}

}  // namespace residua
