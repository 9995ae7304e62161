#include "base/protobuf.h"

#include "base/binary.h"
#include "base/error.h"

namespace residua::protobuf {
namespace {

enum WireType : std::uint64_t { varint_type = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

[[noreturn]] void fail_malformed() { fail_data("malformed protocol buffer"); }

std::string varint(std::uint64_t value) {
  std::string encoded;
  for (; value >= 0x80; value >>= 7U) encoded += static_cast<char>(value | 0x80U);
  return encoded + static_cast<char>(value);
}

std::string tag(int number, WireType type) {
  return varint(static_cast<std::uint64_t>(number) << 3U | type);
}

}  // namespace

std::uint64_t take_varint(std::string_view& rest) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  fail_malformed();
}

std::optional<Field> take_field(std::string_view& rest) {
  if (rest.empty()) return std::nullopt;
  const std::uint64_t key = take_varint(rest);
  const std::uint64_t type = key & 7U;
  Field field{key >> 3U, type == delimited};
  if (field.number == 0) fail_malformed();
  if (type == varint_type) {
    field.value = take_varint(rest);
    return field;
  }
  if (type != delimited && type != fixed32 && type != fixed64) fail_malformed();
  const std::uint64_t fixed_length = type == fixed32 ? 4 : 8;
  const std::uint64_t length = field.delimited ? take_varint(rest) : fixed_length;
  if (length > rest.size()) fail_malformed();
  field.bytes = rest.substr(0, length);
  rest.remove_prefix(length);
  return field;
}

std::optional<Field> find_field(std::string_view message, std::uint64_t number) {
  std::optional<Field> found;
  while (const auto field = take_field(message)) {
    if (field->number == number) found = field;
  }
  return found;
}

std::string integer(int number, std::int64_t value) {
  return tag(number, varint_type) + varint(static_cast<std::uint64_t>(value));
}

std::string real(int number, float value) { return tag(number, fixed32) + bytes_of(value); }
std::string real(int number, double value) { return tag(number, fixed64) + bytes_of(value); }

std::string bytes(int number, std::string_view value) {
  return (tag(number, delimited) + varint(value.size())).append(value);
}

}  // namespace residua::protobuf
