// Relates the rows of tables to the class folders and to each other, file by file.
#pragma once

#include "data/layout/table_search.h"

namespace residua {

/// The label and the split that one reading gives each file of the tree.
struct FileLabels {
  explicit FileLabels(const FileTree& tree)
      : labels(tree.file_count(), no_label), kinds(tree.file_count()) {}

  void add(const TreeImages& images, SplitKind kind);
  [[nodiscard]] std::int32_t label_of(Index file) const {
    return file == no_file ? no_label : labels[file];
  }

  std::vector<std::int32_t> labels;
  std::vector<SplitKind> kinds;
  Vocabulary names;
};

/// How a table's part compares with another reading.
struct Comparison {
  /// These count the rows whose files the other reading labels, those of them that it has in
  /// another split, and the rows that lead to no file.
  Index shared = 0;
  Index moved = 0;
  Index missing = 0;
  /// This row is the first whose label does not correspond.
  std::optional<std::uint32_t> conflict = {};
};

[[nodiscard]] Comparison compare(const TablePart& part, const FileLabels& other);

/// Tells whether two parts give the same files the same targets. Parts of classes have none.
[[nodiscard]] bool have_same_targets(const TablePart& first, const TablePart& second);

/// Makes each list of paths alone, such as test_list.txt, a part of a table that labels its files.
void label_lists_from_tables(const FileTree& tree, FoundTables& found);
/// Gives each remaining list of paths the labels that the class folders give its files.
void label_lists_from_folders(const FileLabels& folders, FoundTables& found);

}  // namespace residua
