#pragma once

#include "data/formats/table.h"

namespace residua {

/// Columns that the user names: by their heading, or by their number from 1.
struct ColumnChoice {
  std::optional<std::string> path = {};
  std::optional<std::string> label = {};
  std::optional<std::string> group = {};
};

/// How a list of paths and labels is laid out.
struct ListColumns {
  char separator = ',';
  /// Empty if there is none.
  std::vector<std::string> header;
  /// Where the images begin, after titles and the header.
  Index first_line = 0;
  std::size_t width = 0;
  std::size_t path = 0;
  std::size_t label = 0;
  std::optional<std::size_t> split;
  std::optional<std::size_t> group;
};

/// Works it out from the first rows. A data error gives the cause and the remedy, but no file.
[[nodiscard]] ListColumns find_columns(std::string_view text, const ColumnChoice& choice);

/// The next row. Between blanks, a path that has blanks of its own is put together again.
[[nodiscard]] std::optional<TableRow> next_list_row(TableReader& reader, char separator);

}  // namespace residua
