#pragma once

#include <filesystem>

#include "data/formats/list_columns.h"
#include "data/image_set.h"
#include "data/notices.h"

// A label list is a CSV or text file with a path and a label on each line.
namespace residua {

struct ListOptions {
  ColumnChoice columns = {};
  /// Relative paths start here. By default they start beside the list, or in a folder there.
  std::optional<std::filesystem::path> image_folder = {};
};

[[nodiscard]] bool is_list_file(std::string_view name);

/// Parses the `contents` of `file`. Without a split column, every row belongs to the training
/// split.
[[nodiscard]] Splits parse_label_list(ByteView contents, const std::filesystem::path& file,
                                      const ListOptions& options, const Notices& notices);
[[nodiscard]] Splits read_label_list(const std::filesystem::path& file, const ListOptions& options,
                                     const Notices& notices);

}  // namespace residua
