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
  /// This is empty if the list has no header.
  std::vector<std::string> header;
  /// The images begin on this line, after any titles and the header.
  Index first_line = 0;
  std::size_t width = 0;
  std::size_t path = 0;
  std::size_t label = 0;
  std::optional<std::size_t> split;
  std::optional<std::size_t> group;
};

/// The layout of a list is found from at most this much of its start.
inline constexpr std::size_t list_head_bytes = std::size_t{2} << 20U;

/// Infers the layout from the first rows. Its data errors name no file.
[[nodiscard]] ListColumns find_columns(std::string_view text, const ColumnChoice& choice);

/// Returns the next row. If blanks separate the cells, a path with blanks of its own is joined
/// again.
[[nodiscard]] std::optional<TableRow> next_list_row(TableReader& reader, char separator);

}  // namespace residua
