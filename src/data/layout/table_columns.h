// Says what each column of a table is for. Its data errors name no file.
#pragma once

#include <set>

#include "data/layout/reading.h"
#include "data/layout/table_head.h"

namespace residua {

/// What a table's labels are for. For a task other than classifying, the targets may be known.
struct WantedTargets {
  Task task = Task::classify;
  std::vector<std::string> names = {};
};

struct TableColumns {
  enum class Labels {
    /// The table gives nothing but paths, and perhaps splits.
    absent,
    /// Several columns could hold them.
    unclear,
    /// The only other column numbers the rows, and stands before the path.
    row_numbers,
    /// Only one column is left that could hold them.
    presumed,
    /// A flag, a heading, or the names of class folders tell which column holds them.
    declared,
  };

  std::size_t path = 0;
  Labels labels = Labels::absent;
  /// This is one column, or the columns of one-hot labels or of targets.
  std::vector<std::size_t> label = {};
  /// The label is the first word of a cell that lists boxes, as in "n01440764 85 1 499 272".
  bool label_has_boxes = false;
  std::optional<std::size_t> split = {};
  /// The user has named the split column, so its cells may be numbers or less certain words.
  bool split_is_chosen = false;
  /// If set, the split column holds true for the rows of `flagged_split`, and false for the others.
  bool split_is_flag = false;
  SplitKind flagged_split = SplitKind::validation;
  std::optional<std::size_t> group = {};
  /// If nothing declares the labels, these are the columns that have no purpose.
  std::vector<std::size_t> spare = {};

  /// Returns nothing for a row that has no label. Several one-hot labels are joined by '|'.
  [[nodiscard]] std::string label_of(const TableRow& row, const TableHead& head) const;
  [[nodiscard]] std::optional<SplitKind> split_of(const TableRow& row) const;
};

[[nodiscard]] std::string_view cell_of(const TableRow& row, std::size_t column);

/// `is_id` is as for find_table_head().
[[nodiscard]] std::size_t find_path_column(const TableHead& head, const ColumnChoice& choice,
                                           const CellTest& is_id);
/// `known_classes` are those of any class folders beside the table. Targets that neither a flag nor
/// their names point to are left `unclear`, for infer_target_columns().
[[nodiscard]] TableColumns find_table_columns(
    const TableHead& head, std::size_t path, const ColumnChoice& choice,
    const std::set<std::string, std::less<>>& known_classes, const WantedTargets& wanted);

/// Tells whether a column counts up by one from row to row.
[[nodiscard]] bool numbers_the_rows(const TableHead& head, std::size_t column);

}  // namespace residua
