// Reads a column that lists each image's labels in one cell. Its data errors name no file.
#pragma once

#include <string>
#include <vector>

#include "base/index.h"

namespace residua {

/// One of the column's distinct cells.
struct TagCell {
  std::string text;
  /// This is the first line that has it.
  Index line = 0;
  Index rows = 0;
  std::vector<std::string> tags = {};
};

/// Tells whether a cell is a list in brackets, or has a bar, a semicolon or a comma.
[[nodiscard]] bool lists_tags(std::string_view cell);

/// Fills in each cell's tags, and returns the name of what separates them, or nothing if no cell
/// needs a separator. One separator holds for the whole column, and blanks are it only if there is
/// no other. Any `known` tags settle whether blanks belong to the tags.
std::string split_tags(std::vector<TagCell>& cells, const std::vector<std::string>& known);

}  // namespace residua
