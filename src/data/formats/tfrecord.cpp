#include "data/formats/tfrecord.h"

#include <algorithm>
#include <bit>

#include "base/binary.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/protobuf.h"
#include "base/text.h"

namespace residua::tfrecord {
namespace {

constexpr Index framing_bytes = header_bytes + footer_bytes;

std::uint32_t masked_checksum(std::string_view bytes) {
  return std::rotr(crc32c(bytes), 15) + 0xa282ead8U;
}

/// Returns the length, framing included, if a whole record of an allowed length starts at `offset`.
std::optional<Index> record_length(std::string_view header, Index offset, Index file_size) {
  // These cheap tests spare the search after damage a checksum at most positions.
  const auto claimed = number_at<std::uint64_t>(header);
  if (claimed > max_payload_bytes || number_at<std::uint32_t>(header, 8) == 0) return std::nullopt;
  const Index length = static_cast<Index>(claimed) + framing_bytes;
  if (offset + length > file_size || !length_in(header)) return std::nullopt;
  return length;
}

}  // namespace

std::optional<std::uint64_t> length_in(std::string_view bytes) {
  if (std::ssize(bytes) < header_bytes ||
      number_at<std::uint32_t>(bytes, 8) != masked_checksum(bytes.substr(0, 8))) {
    return std::nullopt;
  }
  return number_at<std::uint64_t>(bytes);
}

std::string_view payload_of(std::string_view record) {
  if (std::ssize(record) < header_bytes) fail_data("the file is cut short");
  const auto length = length_in(record);
  if (!length) fail_data("the checksum of the record's length is wrong");
  if (*length > max_payload_bytes) {
    fail_data("the record claims {} bytes, past the limit of {}", *length,
              format_bytes(max_payload_bytes));
  }
  if (record.size() < *length + framing_bytes) fail_data("the file is cut short");
  const std::string_view payload = record.substr(header_bytes, *length);
  if (number_at<std::uint32_t>(record, header_bytes + *length) != masked_checksum(payload)) {
    fail_data("the record's checksum is wrong");
  }
  return payload;
}

std::string framed(std::string_view payload) {
  const std::string length = bytes_of(std::uint64_t{payload.size()});
  return (length + bytes_of(masked_checksum(length))).append(payload) +
         bytes_of(masked_checksum(payload));
}

void walk(const InputFile& file, ReadAhead& reader, const std::function<void(Place)>& visit) {
  bool searching = false;
  for (Index offset = 0; offset < file.size();) {
    const auto length = record_length(reader.view(offset, header_bytes), offset, file.size());
    if (length || !searching) {
      visit({offset, static_cast<std::uint32_t>(length.value_or(header_bytes))});
    }
    searching = !length;
    offset += length.value_or(1);
  }
}

std::string index_line(const Place& place) {
  return fmt::format("{} {}\n", place.offset, place.length);
}

std::optional<std::vector<Place>> parse_index(std::string_view text, Index file_size) {
  std::vector<Place> places;
  Index end = 0;
  for (const std::string_view untrimmed : split(text, '\n')) {
    const std::string_view line = trim(untrimmed);
    if (line.empty()) continue;
    const std::size_t blank = std::min(line.find_first_of(" \t"), line.size());
    const Index length = parse_integer(line.substr(blank)).value_or(0);
    if (parse_integer(line.substr(0, blank)) != end || length < framing_bytes ||
        length > max_payload_bytes + framing_bytes) {
      return std::nullopt;
    }
    places.push_back({end, static_cast<std::uint32_t>(length)});
    end += length;
  }
  if (end != file_size) return std::nullopt;
  return places;
}

}  // namespace residua::tfrecord

namespace residua {
namespace {

// These are the field numbers of TensorFlow's example.proto and feature.proto.
struct ExampleProto {
  static constexpr int features = 1;
};
struct FeaturesProto {
  static constexpr int feature = 1;
};
struct MapEntryProto {
  static constexpr int key = 1, value = 2;
};
struct FeatureProto {
  static constexpr int bytes_list = 1, int64_list = 3;
};
struct ListProto {
  static constexpr int value = 1;
};

std::string_view field_bytes(std::string_view message, int number) {
  const auto field = protobuf::find_field(message, number);
  return field ? field->bytes : std::string_view();
}

/// Returns the number in an Int64List, packed or not, if the list holds exactly one.
std::optional<Index> only_number(std::string_view feature) {
  std::string_view list = field_bytes(feature, FeatureProto::int64_list);
  auto field = protobuf::take_field(list);
  if (!field || !list.empty()) return std::nullopt;
  if (field->delimited && field->bytes.empty()) return std::nullopt;
  const std::uint64_t value = field->delimited ? protobuf::take_varint(field->bytes) : field->value;
  return field->bytes.empty() ? std::optional(static_cast<Index>(value)) : std::nullopt;
}

std::string_view first_of_bytes_list(std::string_view feature) {
  return field_bytes(field_bytes(feature, FeatureProto::bytes_list), ListProto::value);
}

std::string feature_entry(std::string_view key, int kind, std::string_view packed) {
  using protobuf::bytes;
  const std::string feature = bytes(kind, bytes(ListProto::value, packed));
  return bytes(FeaturesProto::feature,
               bytes(MapEntryProto::key, key) + bytes(MapEntryProto::value, feature));
}

}  // namespace

std::vector<ExampleFeature> features_of(std::string_view payload) {
  std::vector<ExampleFeature> features;
  std::string_view entries = field_bytes(payload, ExampleProto::features);
  while (const auto field = protobuf::take_field(entries)) {
    features.push_back({field_bytes(field->bytes, MapEntryProto::key),
                        first_of_bytes_list(field_bytes(field->bytes, MapEntryProto::value))});
  }
  return features;
}

Example parse_example(std::string_view payload, const ExampleKeys& keys) {
  Example example;
  std::string_view entries = field_bytes(payload, ExampleProto::features);
  while (const auto field = protobuf::take_field(entries)) {
    const std::string_view key = field_bytes(field->bytes, MapEntryProto::key);
    const std::string_view feature = field_bytes(field->bytes, MapEntryProto::value);
    const auto text = [&] { return first_of_bytes_list(feature); };
    if (std::ranges::count(keys.image, key) > 0) example.image = text();
    const bool is_label = std::ranges::count(keys.label, key) > 0;
    if (is_label && !example.label) example.label = only_number(feature);
    if (keys.label_is_text ? is_label
                           : (key == "image/class/synset" && !text().empty()) ||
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
  const std::string label = protobuf::integer(ListProto::value, example.label.value()).substr(1);
  return protobuf::bytes(
      ExampleProto::features,
      feature_entry("image/class/label", FeatureProto::int64_list, label) +
          feature_entry("image/class/text", FeatureProto::bytes_list, example.class_name) +
          feature_entry("image/filename", FeatureProto::bytes_list, file_name) +
          feature_entry("image/format", FeatureProto::bytes_list, image_format) +
          feature_entry("image/encoded", FeatureProto::bytes_list, example.image));
}

}  // namespace residua
