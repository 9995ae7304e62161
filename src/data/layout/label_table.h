// A label table is a CSV, text or JSON Lines file with a row for each image.
#pragma once

#include "data/layout/image_finder.h"
#include "data/layout/table_columns.h"

namespace residua {

/// Where a table's bytes come from.
struct TableFile {
  std::filesystem::path path;
  /// Returns at most so many bytes from the start.
  std::function<Bytes(Index count)> read_start;
  /// Returns all bytes, or refuses a file of more than so many.
  std::function<Bytes(Index limit)> read;
};

[[nodiscard]] TableFile table_on_disk(const std::filesystem::path& path);
[[nodiscard]] TableFile table_in(const SharedTree& tree, Index file);

/// What a table's first rows show.
struct TableOutline {
  TableFile file;
  WantedTargets wanted = {};
  TableHead head = {};
  TableColumns columns = {};
  /// These are the paths in the first rows, and how they lead to files.
  TextList some_paths = {};
  CellRoute route = {};
  /// This is set if the table gives no labels, and says why.
  std::optional<Problem> no_labels = {};

  [[nodiscard]] bool has_labels() const { return !no_labels; }
};

[[nodiscard]] TableOutline outline_table(TableFile file, ImageFinder& finder,
                                         const ColumnChoice& choice,
                                         const std::set<std::string, std::less<>>& known_classes,
                                         WantedTargets wanted = {});

/// All rows of a table. One without a label has `no_label`.
struct LabelTable {
  TableOutline outline;
  TreeImages rows = {};
  std::vector<Index> lines = {};
  /// This is empty unless a column gives each row's split.
  std::vector<SplitKind> splits = {};
  /// This is the error of the first row that had to be passed over.
  std::optional<Problem> fault = {};
};

[[nodiscard]] LabelTable read_label_table(TableOutline outline, ImageFinder& finder);

/// Labels the rows of a table of paths by the folders in which their files differ. The set stays
/// without labels if those cannot be classes.
void label_by_folders(ImageSet& set);

/// Tells whether the targets of these rows are all 0 or missing, as where a competition has filled
/// in its test split. A few rows may really be so.
[[nodiscard]] bool are_placeholder_targets(const ImageSet& set,
                                           const std::vector<std::uint32_t>& rows);

/// Returns the given rows as a split. Rows without a label are an error, or are moved to `skipped`
/// if the options allow it, unless the split is a test split in which no row has one.
[[nodiscard]] TreeImages take_rows(const LabelTable& table, std::vector<std::uint32_t> rows,
                                   SplitKind kind, const LayoutOptions& options, LeftOut& skipped);

}  // namespace residua
