#include "data/formats/example.h"

#include <algorithm>

#include "base/error.h"
#include "base/protobuf.h"
#include "base/text.h"

namespace residua {
namespace {

enum FeatureKind { bytes_list = 1, int64_list = 3 };

std::string_view inner(std::string_view message, int number) {
  const auto field = protobuf::find_field(message, number);
  return field ? field->bytes : std::string_view();
}

/// Several numbers are not one label.
std::optional<Index> only_number(std::string_view feature) {
  std::string_view list = inner(feature, int64_list);
  auto field = protobuf::take_field(list);
  if (!field || !list.empty()) return std::nullopt;
  if (field->delimited && field->bytes.empty()) return std::nullopt;
  const std::uint64_t value = field->delimited ? protobuf::take_varint(field->bytes) : field->value;
  return field->bytes.empty() ? std::optional(static_cast<Index>(value)) : std::nullopt;
}

std::string entry(std::string_view key, FeatureKind kind, std::string_view packed) {
  using protobuf::bytes;
  return bytes(1, bytes(1, key) + bytes(2, bytes(kind, bytes(1, packed))));
}

}  // namespace

Example parse_example(std::string_view payload, const ExampleKeys& keys) {
  Example example;
  std::string_view entries = inner(payload, 1);
  while (const auto field = protobuf::take_field(entries)) {
    const std::string_view key = inner(field->bytes, 1);
    const std::string_view feature = inner(field->bytes, 2);
    const auto text = [&] { return inner(inner(feature, bytes_list), 1); };
    if (std::ranges::count(keys.image, key) > 0) example.image = text();
    if (std::ranges::count(keys.label, key) > 0 && !example.label) {
      example.label = only_number(feature);
    }
    if ((key == "image/class/synset" && !text().empty()) ||
        (key == "image/class/text" && example.class_name.empty())) {
      example.class_name = text();
    }
  }
  if (example.image.empty()) fail_data("the record has no feature {}", join(keys.image, " or "));
  return example;
}

std::string encode_example(const Example& example, std::string_view image_format,
                           std::string_view file_name) {
  // A packed list of one number is its field without the tag.
  const std::string label = protobuf::integer(1, example.label.value()).substr(1);
  return protobuf::bytes(1, entry("image/class/label", int64_list, label) +
                                entry("image/class/text", bytes_list, example.class_name) +
                                entry("image/filename", bytes_list, file_name) +
                                entry("image/format", bytes_list, image_format) +
                                entry("image/encoded", bytes_list, example.image));
}

}  // namespace residua
