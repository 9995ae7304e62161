// Finds, among all the text files of a tree, the tables that name its images.
#pragma once

#include <deque>

#include "data/layout/class_folders.h"
#include "data/layout/label_table.h"

namespace residua {

/// The rows of one table that belong to one split.
struct TablePart {
  const LabelTable* table = nullptr;
  SplitKind kind = SplitKind::train;
  /// The table's name or one of its columns gives the split.
  bool split_is_stated = false;
  std::vector<std::uint32_t> rows = {};
  /// The labels count up from row to row, and so may be no more than the rows' numbers.
  bool counts_up = false;
  /// If this is set, `table` gives the labels, and this list of paths has chosen the rows.
  const LabelTable* list = nullptr;

  [[nodiscard]] bool has_labels() const;
};

/// A table that names images and cannot be read, or gives no labels.
struct UnreadTable {
  Problem problem;
  /// Most of its first rows lead to files.
  bool leads_to_files = false;
  bool numbers_the_images = false;
};

struct FoundTables {
  std::deque<LabelTable> tables = {};
  std::vector<TablePart> parts = {};
  std::vector<UnreadTable> unread = {};
};

[[nodiscard]] FoundTables find_tables(const SharedTree& tree, const FolderReading& folders,
                                      const LayoutOptions& options);

}  // namespace residua
