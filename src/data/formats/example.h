#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/index.h"

// tf.train.Example, the payload of a TFRecord.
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
