#include "data/formats/list_columns.h"

#include <algorithm>
#include <array>
#include <span>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/folders.h"
#include "data/split.h"

namespace residua {
namespace {

using Cells = std::vector<std::string>;
using Rows = std::vector<TableRow>;
using Headings = std::span<const char* const>;

constexpr std::array separators{' ', '\t', ';', ',', '|'};
constexpr std::array path_headings{"path",  "filepath", "imagepath", "imgpath",
                                   "file",  "filename", "imagefile", "imagename",
                                   "image", "img",      "fname"};
constexpr std::array label_headings{"label",   "labels", "class",   "classname", "category",
                                    "classid", "target", "species", "diagnosis"};
constexpr std::array split_headings{"split", "set", "subset", "partition", "datasplit", "dataset"};
constexpr std::array group_headings{"patient",   "patientid", "subject",
                                    "subjectid", "group",     "groupid"};

/// Normalises a heading, so that "Patient ID" equals "patient_id".
std::string folded(std::string_view heading) {
  std::string text = lowercase(heading);
  std::erase_if(text, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '#'; });
  return text;
}

std::optional<std::size_t> column_headed(const Cells& header, Headings headings) {
  for (const std::string_view heading : headings) {
    const auto found = std::ranges::find(header, heading, folded);
    if (found != header.end()) return found - header.begin();
  }
  return std::nullopt;
}

std::size_t filled(const TableRow& row) {
  return row.cells.size() - std::ranges::count(row.cells, "");
}

bool has_two_cells(const TableRow& row) { return filled(row) >= 2; }

bool names_an_image(const TableRow& row) {
  return has_two_cells(row) && std::ranges::any_of(row.cells, looks_like_image);
}

bool is_known_header(const TableRow& row) {
  return filled(row) >= 2 && !names_an_image(row) &&
         (column_headed(row.cells, path_headings) || column_headed(row.cells, label_headings));
}

/// What is wrong further down is reported when the whole is read. An error here, which may come of
/// a wrong separator, is thrown only if `strict` and no row before it has two cells.
Rows first_rows(std::string_view text, char separator, bool strict = false) {
  constexpr std::size_t enough = 100;
  Rows rows;
  TableReader reader(text, separator);
  try {
    while (rows.size() < enough) {
      auto row = next_list_row(reader, separator);
      if (!row) break;
      rows.push_back(std::move(*row));
    }
  } catch (const Error&) {
    if (strict && std::ranges::none_of(rows, has_two_cells)) throw;
  }
  return rows;
}

char find_separator(std::string_view text) {
  const auto evidence = [&](char separator) {
    const Rows rows = first_rows(text, separator);
    return std::tuple(std::ranges::count_if(rows, names_an_image),
                      std::ranges::any_of(rows, is_known_header),
                      separator == ' ' ? 0 : std::ranges::count_if(rows, has_two_cells));
  };
  return std::ranges::max(separators, {}, evidence);
}

std::size_t chosen_column(const ListColumns& columns, const std::string& choice, const char* flag) {
  if (const auto found = column_headed(columns.header, std::array{folded(choice).c_str()}))
    return *found;
  const Index number = parse_integer(choice).value_or(0);
  if (number >= 1 && std::cmp_less_equal(number, columns.width)) return number - 1;
  fail_data(
      "has no column \"{}\" for {}.", choice, flag,
      Remedy("{}", columns.header.empty() ? "Without a header, give a column's number, from 1."
                                          : suggest(choice, columns.header)));
}

/// Returns the first column whose cells all pass the test.
template <class Test>
std::optional<std::size_t> column_of(std::span<const TableRow> rows, std::size_t width,
                                     const Test& test) {
  std::vector<const Cells*> entries;
  for (const TableRow& row : rows) {
    if (has_two_cells(row)) entries.push_back(&row.cells);
  }
  for (std::size_t column = 0; column < width; ++column) {
    const auto passes = [&](const Cells* cells) {
      return column < cells->size() && test((*cells)[column]);
    };
    if (std::ranges::all_of(entries, passes)) return column;
  }
  return std::nullopt;
}

std::size_t only_other_column(const ListColumns& columns, const TableRow& first) {
  std::vector<std::size_t> others;
  for (std::size_t column = 0; column < first.cells.size(); ++column) {
    // A data frame's index has no heading.
    const bool blank = first.cells[column].empty() ||
                       (column < columns.header.size() && columns.header[column].empty());
    if (!blank && column != columns.path && column != columns.split && column != columns.group) {
      others.push_back(column);
    }
  }
  if (others.size() == 1) return others.front();
  fail_data("it is unclear which column holds the label on line {}.", first.line,
            Remedy("Head one \"label\", or name it with --label-column."));
}

void assign_columns(ListColumns& columns, std::span<const TableRow> rows,
                    const ColumnChoice& choice) {
  const Cells& header = columns.header;
  const TableRow& first = rows.front();
  const auto image = std::ranges::find_if(first.cells, looks_like_image);
  columns.path = image == first.cells.end() ? 0 : image - first.cells.begin();
  if (const auto headed = column_headed(header, path_headings);
      headed && (image == first.cells.end() ||
                 (*headed < first.cells.size() && looks_like_image(first.cells[*headed])))) {
    columns.path = *headed;
  }
  if (choice.path) columns.path = chosen_column(columns, *choice.path, "--path-column");

  // With two columns, "train" is a class.
  if (columns.width > 2) columns.split = column_of(rows, columns.width, split_named);
  const auto headed_split = column_headed(header, split_headings);
  if (headed_split && (!columns.split && folded(header[*headed_split]) == "split")) {
    columns.split = headed_split;
  }
  std::optional<std::size_t> label = column_headed(header, label_headings);
  if (choice.label) label = chosen_column(columns, *choice.label, "--label-column");
  if (label == columns.split) columns.split = headed_split;
  if (columns.width > 2) columns.group = column_headed(header, group_headings);
  if (choice.group) columns.group = chosen_column(columns, *choice.group, "--group-column");
  if (label == columns.group) columns.group.reset();
  columns.label = label ? *label : only_other_column(columns, first);
}

}  // namespace

std::optional<TableRow> next_list_row(TableReader& reader, char separator) {
  std::optional<TableRow> row = reader.next();
  if (!row || separator != ' ') return row;
  Cells& cells = row->cells;
  const auto image = std::ranges::find_if(cells, looks_like_image);
  if (image != cells.end() && image + 1 != cells.end()) {
    cells.front() = join({cells.begin(), image + 1}, " ");
    cells.erase(cells.begin() + 1, image + 1);
  }
  return row;
}

ListColumns find_columns(std::string_view text, const ColumnChoice& choice) {
  if (text.size() > list_head_bytes) {
    text = text.substr(0, text.find_last_of("\r\n", list_head_bytes));
    if (text.size() > list_head_bytes) {
      fail_data("its first line is longer than the limit of {}.", format_bytes(list_head_bytes),
                Remedy("Write one image a line, as in \"cat/1.jpg,cat\"."));
    }
  }
  ListColumns columns;
  columns.separator = find_separator(text);
  Rows rows = first_rows(text, columns.separator);
  // A table that is too wide has no rows under its own separator, so another one has been chosen.
  if (std::ranges::none_of(rows, has_two_cells)) {
    for (const char separator : separators)
      std::ignore = first_rows(text, separator, /*strict=*/true);
  }
  auto first = std::ranges::find_if(rows, names_an_image);
  auto header =
      std::ranges::find_if(std::make_reverse_iterator(first), rows.rend(), is_known_header);
  if (header != rows.rend()) {
    // Files need no extension, so the first ones may not have looked like images.
    first = std::find_if(header.base(), rows.end(), has_two_cells);
  } else if (first == rows.end()) {
    first = std::ranges::find_if(rows, has_two_cells);
  } else if (first != rows.begin() && (first - 1)->cells.size() == first->cells.size() &&
             filled(*(first - 1)) >= 2) {
    header = std::make_reverse_iterator(first);
  }
  if (first == rows.end()) {
    fail_data("has no rows of a path and a label.",
              Remedy("Write one image a line, as in \"cat/1.jpg,cat\"."));
  }
  if (header != rows.rend()) columns.header = header->cells;
  columns.first_line = first->line;
  // An image without its label is an error, not a title.
  for (auto row = first; row != rows.begin() && looks_like_image((row - 1)->cells.front()); --row) {
    columns.first_line = (row - 1)->line;
  }
  columns.width = columns.header.empty() ? first->cells.size() : columns.header.size();
  assign_columns(columns, {first, rows.end()}, choice);
  return columns;
}

}  // namespace residua
