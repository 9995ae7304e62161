#include "data/formats/table.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace residua {
namespace {

/// Trims blanks, and also the no-break spaces that come with text pasted from a web page.
std::string_view trim_all(std::string_view cell) {
  constexpr std::string_view no_break = "\xc2\xa0";
  cell = trim(cell);
  while (cell.starts_with(no_break)) cell = trim(cell.substr(no_break.size()));
  while (cell.ends_with(no_break)) cell = trim(cell.substr(0, cell.size() - no_break.size()));
  return cell;
}

}  // namespace

std::optional<TableRow> TableReader::next() {
  while (!rest_.empty()) {
    if (rest_.front() == '\n' || rest_.front() == '\r') {
      rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
      ++line_;
      continue;
    }
    TableRow row{line_, {}};
    for (bool ended = false; !ended;) {
      std::string cell = take_cell();
      // A spreadsheet may pad its rows with any number of empty cells.
      if (row.cells.size() < max_table_columns) {
        row.cells.push_back(std::move(cell));
      } else if (!cell.empty()) {
        fail_data(Subject{.line = row.line}, "has more than the limit of {} columns.",
                  format_count(max_table_columns),
                  Remedy("A list needs only a path and a label on each line."));
      }
      ended = rest_.empty() || rest_.front() == '\n' || rest_.front() == '\r';
      if (!rest_.empty()) rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
    }
    ++line_;
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (!row.cells.empty()) return row;
  }
  return std::nullopt;
}

std::string TableReader::take_cell() {
  skip_blanks();
  std::string cell = rest_.starts_with('"') ? take_quoted() : "";
  const std::string_view::iterator end = std::ranges::find_if(rest_, [this](char letter) {
    return letter == separator_ || letter == '\n' || letter == '\r' ||
           (separator_ == ' ' && letter == '\t');
  });
  cell.append(rest_.begin(), end);
  rest_.remove_prefix(end - rest_.begin());
  return std::string(trim_all(cell));
}

std::string TableReader::take_quoted() {
  std::string cell;
  while (rest_.starts_with('"')) {
    const std::size_t close = rest_.find('"', 1);
    if (close == std::string_view::npos)
      fail_data(Subject{.line = line_}, "a quote is never closed.",
                Remedy("Close it, or double a quote inside a cell."));
    cell += rest_.substr(1, close);  // Keep the quote: it may be a doubled one.
    rest_.remove_prefix(close + 1);
  }
  cell.pop_back();
  line_ += std::ranges::count(cell, '\n');
  return cell;
}

void TableReader::skip_blanks() {
  rest_.remove_prefix(
      std::min(rest_.find_first_not_of(separator_ == '\t' ? " " : " \t"), rest_.size()));
}

}  // namespace residua
