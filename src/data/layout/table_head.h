// Finds how a table is written from its first rows: the separator, the header and where the images
// begin. Its data errors name no file.
#pragma once

#include <functional>
#include <span>

#include "data/formats/table.h"

namespace residua {

/// The head of a table is found from at most this much of its start.
inline constexpr std::size_t table_head_bytes = std::size_t{2} << 20U;
inline constexpr std::size_t table_head_rows = 100;

/// These stand in the place of a separator, for JSON Lines and for a list of paths alone.
inline constexpr char json_lines = '{';
inline constexpr char whole_lines = '\n';

using Cells = std::vector<std::string>;
using CellTest = std::function<bool(std::string_view cell)>;

struct TableHead {
  char separator = ',';
  /// This is empty if the table has no header.
  Cells header = {};
  /// The images begin on this line, after any titles and the header.
  Index first_line = 0;
  std::size_t width = 0;
  /// Where blanks separate the cells, a path may have blanks and a label none, unless these are
  /// set.
  bool paths_lack_blanks = false;
  bool labels_have_blanks = false;
  /// These are the first rows of images. There is at least one.
  std::vector<TableRow> rows = {};
  /// In a table of targets, a row's last cells may be empty, even all but the image's. Lists in
  /// JSON Lines then also stay lists, since a tag may hold any separator.
  bool gives_targets = false;
};

/// `is_path` tells whether a cell leads to a file with its last folder. `is_id` tells whether it
/// does so at least without, and is asked only if no cell ends in an image's extension.
[[nodiscard]] TableHead find_table_head(std::string_view text, bool is_json,
                                        const CellTest& is_path, const CellTest& is_id,
                                        bool gives_targets);

/// Visits each row of an image, and passes over titles, comments and headers.
void for_each_image_row(std::string_view text, const TableHead& head,
                        const std::function<void(const TableRow&)>& visit);

/// Returns a column's heading, or its number from 1 if it has none.
[[nodiscard]] std::string heading_of(const TableHead& head, std::size_t column);
/// Returns a sentence that says by what the columns can be named.
[[nodiscard]] std::string describe_header(const TableHead& head);

[[nodiscard]] std::optional<std::size_t> path_column_in(const Cells& header);
[[nodiscard]] std::optional<std::size_t> label_column_in(const Cells& header);
/// Returns the column of the first of `headings` that the header has, as folded_name() spells them.
[[nodiscard]] std::optional<std::size_t> column_headed(
    const Cells& header, std::initializer_list<std::string_view> headings);

}  // namespace residua
