#pragma once

#include <bit>
#include <span>
#include <string>
#include <string_view>

// Numbers as the little-endian bytes that files and messages hold.
namespace residua {

static_assert(std::endian::native == std::endian::little);

/// Bytes past the end count as zero.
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

/// The inverse of bytes_in().
template <class Container>
Container values_in(std::string_view bytes) {
  Container values;
  values.resize(bytes.size() / sizeof values[0]);
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof values[0]);
  return values;
}

}  // namespace residua
