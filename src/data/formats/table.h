#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/index.h"

namespace residua {

/// A spreadsheet has as many columns.
inline constexpr std::size_t max_table_columns = 16'384;

struct TableRow {
  /// The row starts on this line, counted from 1.
  Index line = 0;
  /// The cells are trimmed, and empty ones at the end are dropped.
  std::vector<std::string> cells;
};

/// Reads CSV as RFC 4180 defines it, but with any separator and any line ending. A blank as the
/// separator stands for any run of blanks. The reader must not outlive `text`.
class TableReader {
 public:
  TableReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  /// Returns the next row that is not empty. A quote that never closes, or a row of more than
  /// max_table_columns, is a data error that names the line.
  [[nodiscard]] std::optional<TableRow> next();

 private:
  [[nodiscard]] std::string take_cell();
  [[nodiscard]] std::string take_quoted();
  void skip_blanks();

  std::string_view rest_;
  char separator_;
  Index line_ = 1;
};

}  // namespace residua
