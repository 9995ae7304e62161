#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The wire format of protocol buffers, read in place and written without a schema.
namespace residua::protobuf {

struct Field {
  std::uint64_t number = 0;
  bool delimited = false;
  /// Of a varint.
  std::uint64_t value = 0;
  /// Of any other type.
  std::string_view bytes = {};
};

// Each takes from the front of `rest`. What is malformed is a data error with the cause alone.
[[nodiscard]] std::uint64_t take_varint(std::string_view& rest);
[[nodiscard]] std::optional<Field> take_field(std::string_view& rest);

/// The last field of that number, or nothing.
[[nodiscard]] std::optional<Field> find_field(std::string_view message, std::uint64_t number);

// Each gives one encoded field. A message is its fields joined.
[[nodiscard]] std::string integer(int number, std::int64_t value);
[[nodiscard]] std::string real(int number, float value);
[[nodiscard]] std::string real(int number, double value);
[[nodiscard]] std::string bytes(int number, std::string_view value);

}  // namespace residua::protobuf
