#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/index.h"

namespace residua {

struct TableRow {
  /// Where it starts, from 1.
  Index line = 0;
  /// Trimmed, and without the empty ones at the end.
  std::vector<std::string> cells;
};

/// Reads CSV as RFC 4180 has it, with any separator and any line ending. A blank as the separator
/// stands for any run of blanks. It refers to `text`.
class TableReader {
 public:
  TableReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  /// Passes over empty rows. A quote that never closes is a data error that begins with the line.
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
