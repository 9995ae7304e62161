#pragma once

#include <optional>

#include "data/formats/shards.h"

// A TFRecord file is a sequence of records. Each is a 64-bit length and its checksum, then a
// payload and its checksum. In a data set the payload is a tf.train.Example.
namespace residua::tfrecord {

inline constexpr Index header_bytes = 12;
inline constexpr Index footer_bytes = 4;
inline constexpr Index max_payload_bytes = Index{1} << 30;

/// Returns the payload's length, if `bytes` begin with an intact header.
[[nodiscard]] std::optional<std::uint64_t> length_in(std::string_view bytes);

/// Verifies a whole record and returns its payload. Its data errors name no file.
[[nodiscard]] std::string_view payload_of(std::string_view record);
[[nodiscard]] std::string framed(std::string_view payload);

/// Visits each record. A damaged stretch, up to the next intact header, is visited as one record of
/// `header_bytes`, for which payload_of() throws the reason.
void walk(const InputFile& file, ReadAhead& reader, const std::function<void(Place)>& visit);

/// Formats a line of a DALI index, which has the offset and length of each record.
[[nodiscard]] std::string index_line(const Place& place);
/// Parses a DALI index. Returns nothing unless its records follow each other from 0 to `file_size`.
[[nodiscard]] std::optional<std::vector<Place>> parse_index(std::string_view text, Index file_size);

}  // namespace residua::tfrecord

namespace residua {

/// The names under which an Example may hold its image and its label.
struct ExampleKeys {
  std::vector<std::string> image{"image/encoded", "image"};
  std::vector<std::string> label{"image/class/label", "label", "class"};
  /// The label is then the Example's class name, and it has no number.
  bool label_is_text = false;
};

struct ExampleFeature {
  std::string_view key;
  /// This is empty unless the feature is a list of bytes.
  std::string_view bytes;
};

/// The views point into the payload. A malformed one is a data error that names no file.
[[nodiscard]] std::vector<ExampleFeature> features_of(std::string_view payload);

/// The features of a tf.train.Example that we use. The views point into the payload.
struct Example {
  std::string_view image;
  std::optional<Index> label = {};
  /// This is image/class/synset, or else image/class/text.
  std::string_view class_name = {};
};

/// A malformed payload, or one without an image, is a data error that names no file.
[[nodiscard]] Example parse_example(std::string_view payload, const ExampleKeys& keys);

/// Encodes an Example in the schema of TensorFlow's ImageNet scripts.
[[nodiscard]] std::string encode_example(const Example& example, std::string_view image_format,
                                         std::string_view file_name);

}  // namespace residua
