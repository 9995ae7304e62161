#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// These read the wire format of protocol buffers in place, and write it, without a schema.
namespace residua::protobuf {

struct Field {
  std::uint64_t number = 0;
  bool delimited = false;
  /// A varint's payload is in `value`, and that of any other wire type in `bytes`.
  std::uint64_t value = 0;
  std::string_view bytes = {};
};

// These consume from the front of `rest`. Malformed input is a data error that names no file.
[[nodiscard]] std::uint64_t take_varint(std::string_view& rest);
[[nodiscard]] std::optional<Field> take_field(std::string_view& rest);

/// Returns the last field with that number, which is the one that counts in protocol buffers.
[[nodiscard]] std::optional<Field> find_field(std::string_view message, std::uint64_t number);

// Each of these encodes one field. A message is the concatenation of its fields.
[[nodiscard]] std::string integer(int number, std::int64_t value);
[[nodiscard]] std::string real(int number, float value);
[[nodiscard]] std::string real(int number, double value);
[[nodiscard]] std::string bytes(int number, std::string_view value);

}  // namespace residua::protobuf
