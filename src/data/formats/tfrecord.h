#pragma once

#include <optional>

#include "data/formats/shards.h"

// TFRecord's framing: a length and its checksum, then a payload and its checksum.
namespace residua::tfrecord {

inline constexpr Index header_bytes = 12;
inline constexpr Index footer_bytes = 4;
inline constexpr Index max_payload_bytes = Index{1} << 30;

/// The payload's length, if `bytes` begin with an intact header.
[[nodiscard]] std::optional<std::uint64_t> length_in(std::string_view bytes);

/// Checks a whole record. Its data error gives the cause alone.
[[nodiscard]] std::string_view payload_of(std::string_view record);
[[nodiscard]] std::string framed(std::string_view payload);

/// Visits each record. A stretch that holds no usable one, up to the next intact header, counts as
/// a record of `header_bytes`, which payload_of() explains.
void walk(const InputFile& file, ReadAhead& reader, const std::function<void(Place)>& visit);

/// A DALI index: a line of offset and length for each record.
[[nodiscard]] std::string index_line(const Place& place);
/// Nothing unless the records follow each other from 0 to `file_size`.
[[nodiscard]] std::optional<std::vector<Place>> parse_index(std::string_view text, Index file_size);

}  // namespace residua::tfrecord

namespace residua {

/// The features to look for. Of several, any will do.
struct ExampleKeys {
  std::vector<std::string> image{"image/encoded", "image"};
  std::vector<std::string> label{"image/class/label", "label", "class"};
};

/// It refers to the payload.
struct Example {
  std::string_view image;
  std::optional<Index> label = {};
  /// The synset, or else the text.
  std::string_view class_name = {};
};

/// Its data error gives the cause alone.
[[nodiscard]] Example parse_example(std::string_view payload, const ExampleKeys& keys);

/// In the schema of TensorFlow's ImageNet scripts.
[[nodiscard]] std::string encode_example(const Example& example, std::string_view image_format,
                                         std::string_view file_name);

}  // namespace residua
