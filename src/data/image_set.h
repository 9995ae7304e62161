#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/image/image.h"

namespace residua {

/// Labelled images, whatever their format. Copies share the images but not the labels.
struct ImageSet {
  /// Where it came from, for messages.
  std::string origin;
  /// One per image: a position in `classes`.
  std::vector<std::int32_t> labels;
  std::vector<std::string> classes;
  /// The format gives labels as numbers, so they mean positions, whatever the classes are called.
  bool numbered = false;
  /// Decodes one image, from any thread. A damaged one throws a data error that names it.
  std::function<Image(Index)> load;
  std::function<std::string(Index)> name;

  [[nodiscard]] Index size() const { return std::ssize(labels); }
};

struct Splits {
  std::optional<ImageSet> train;
  std::optional<ImageSet> validation;
};

/// A folder's name as a class's: bytes that are not UTF-8, which a weights file cannot hold, become
/// %XX.
[[nodiscard]] std::string class_name_of(std::string_view folder_name);

/// "0", "1", ...: what classes are called when nothing names them.
[[nodiscard]] std::vector<std::string> numbered_classes(Index count);

/// Makes the set's labels positions in `classes`, which belong to `owner`. Named classes are
/// matched by name, so one that the set lacks shifts nothing; if `classes` are mere numbers and
/// as many as the set's, they are matched in order. A label without a class is a data error.
void adopt_classes(ImageSet& set, const std::vector<std::string>& classes,
                   const std::string& owner);

}  // namespace residua
