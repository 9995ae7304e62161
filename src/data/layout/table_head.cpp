#include "data/layout/table_head.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/file_kinds.h"
#include "data/layout/names.h"

namespace residua {
namespace {

using Rows = std::vector<TableRow>;

constexpr std::size_t max_json_line_bytes = std::size_t{1} << 20U;
constexpr std::array separators{' ', '\t', ';', ',', '|'};

/// Reads JSON Lines as rows, whose columns are the keys of the first object.
class JsonLinesReader {
 public:
  JsonLinesReader(std::string_view text, bool keeps_lists)
      : rest_(text), keeps_lists_(keeps_lists) {}

  std::optional<TableRow> next() {
    std::string_view line;
    for (; line.empty() && !rest_.empty(); ++line_) {
      const std::size_t end = std::min(rest_.find('\n'), rest_.size() - 1) + 1;
      line = trim(rest_.substr(0, end));
      rest_.remove_prefix(end);
    }
    if (line.empty()) return std::nullopt;
    // Deep nesting is dropped, since it would exhaust the stack when it is copied.
    const auto object = line.size() > max_json_line_bytes
                            ? nlohmann::ordered_json()
                            : nlohmann::ordered_json::parse(
                                  line,
                                  [](int depth, nlohmann::json::parse_event_t,
                                     const nlohmann::ordered_json&) { return depth < 4; },
                                  /*allow_exceptions=*/false);
    if (!object.is_object() || object.size() > max_table_columns) {
      fail_data(Subject{.line = line_}, "is not a JSON object of up to 1 MiB.",
                Remedy("Write one on each line, with the keys file_name and label."));
    }
    if (keys_.empty()) {
      for (const auto& [key, value] : object.items()) keys_.push_back(key);
    }
    TableRow row{line_, {}};
    for (const std::string& key : keys_)
      row.cells.push_back(object.contains(key) ? cell_of(object.at(key)) : "");
    return row;
  }

  [[nodiscard]] const Cells& keys() const { return keys_; }

 private:
  static std::string scalar_of(const nlohmann::ordered_json& value) {
    if (value.is_null() || value.is_structured()) return "";
    return value.is_string() ? std::string(trim(value.get_ref<const std::string&>()))
                             : value.dump();
  }

  [[nodiscard]] std::string cell_of(const nlohmann::ordered_json& value) const {
    if (keeps_lists_ && value.is_structured()) return value.dump();
    if (!value.is_array()) return scalar_of(value);
    std::vector<std::string> items;
    for (const nlohmann::ordered_json& item : value) items.push_back(scalar_of(item));
    return join(items, "|");
  }

  std::string_view rest_;
  bool keeps_lists_;
  Index line_ = 0;
  Cells keys_;
};

/// Returns the next row. If blanks separate the cells, a path with blanks of its own is joined
/// again.
std::optional<TableRow> next_row(TableReader& reader, char separator) {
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

std::size_t filled(const TableRow& row) {
  return row.cells.size() - std::ranges::count(row.cells, "");
}

bool has_two_cells(const TableRow& row) { return filled(row) >= 2; }

bool is_comment(const TableRow& row) {
  return row.cells.front().starts_with('#') && std::ranges::none_of(row.cells, looks_like_image);
}

/// What is wrong further down is reported when the whole is read. An error here, which may come of
/// a wrong separator, is thrown only if `strict` and no row before it has two cells.
Rows first_rows(std::string_view text, char separator, bool strict = false) {
  Rows rows;
  TableReader reader(text, separator);
  try {
    for (std::optional<TableRow> row;
         rows.size() < table_head_rows && (row = next_row(reader, separator));)
      rows.push_back(std::move(*row));
  } catch (const Error&) {
    if (strict && std::ranges::none_of(rows, has_two_cells)) throw;
  }
  return rows;
}

class HeadFinder {
 public:
  HeadFinder(std::string_view text, CellTest names_image, bool gives_targets = false)
      : text_(text), names_image_(std::move(names_image)), gives_targets_(gives_targets) {}

  [[nodiscard]] Index rows_with_images(char separator, std::size_t least_cells) const {
    return std::ranges::count_if(first_rows(text_, separator),
                                 [&](const TableRow& row) { return has_image(row, least_cells); });
  }

  [[nodiscard]] char likeliest_separator() const {
    return std::ranges::max(separators, {}, [&](char separator) {
      const Rows rows = first_rows(text_, separator);
      return std::tuple(
          rows_with_images(separator, 2),
          std::ranges::any_of(rows, [&](const TableRow& row) { return is_known_header(row, 2); }),
          separator == ' ' ? 0 : std::ranges::count_if(rows, has_two_cells));
    });
  }

  /// Each row of an image has at least `least_cells`. The result has no rows if none does.
  [[nodiscard]] TableHead head(char separator, std::size_t least_cells) const {
    Rows rows = first_rows(text_, separator);
    const auto is_filled = [&](const TableRow& row) { return filled(row) >= least_cells; };
    auto first = std::ranges::find_if(
        rows, [&](const TableRow& row) { return has_image(row, least_cells); });
    auto header = std::ranges::find_if(
        std::make_reverse_iterator(first), rows.rend(),
        [&](const TableRow& row) { return is_known_header(row, least_cells); });
    if (header != rows.rend()) {
      // The first files may be missing, or have no extension.
      first = std::find_if(header.base(), rows.end(), is_filled);
    } else if (first == rows.end()) {
      first = std::ranges::find_if(rows, is_filled);
    } else {
      while (first != rows.begin() && is_another_entry(*(first - 1), *first)) --first;
      if (first != rows.begin() && (first - 1)->cells.size() == first->cells.size() &&
          has_two_cells(*(first - 1)))
        header = std::make_reverse_iterator(first);
    }
    if (gives_targets_ && first != rows.end()) {
      first = std::find_if(header.base(), first,
                           [&](const TableRow& row) { return has_image(row, 1); });
      if (header == rows.rend() && first != rows.begin() && separator != ' ' &&
          has_two_cells(*(first - 1)) && (first - 1)->cells.size() >= first->cells.size())
        header = std::make_reverse_iterator(first);
    }
    TableHead head{.separator = separator,
                   .header = header != rows.rend() ? header->cells : Cells(),
                   .gives_targets = gives_targets_};
    if (first == rows.end()) return head;
    head.width = head.header.empty() ? first->cells.size() : head.header.size();
    head.first_line = first->line;
    // An image without its label is an error, not a title.
    for (auto row = first; row != header.base() && looks_like_image((row - 1)->cells.front());
         --row)
      head.first_line = (row - 1)->line;
    std::copy_if(first, rows.end(), std::back_inserter(head.rows), [&](const TableRow& row) {
      return &row == &*first || (is_filled(row) && !is_comment(row) && row.cells != head.header);
    });
    return head;
  }

 private:
  [[nodiscard]] bool has_image(const TableRow& row, std::size_t least_cells) const {
    return filled(row) >= least_cells && std::ranges::any_of(row.cells, names_image_);
  }

  [[nodiscard]] static bool is_known_header(const TableRow& row, std::size_t least_cells) {
    return filled(row) >= least_cells && std::ranges::none_of(row.cells, looks_like_image) &&
           (path_column_in(row.cells) || label_column_in(row.cells) ||
            column_headed(row.cells, {"id", "imageid"}));
  }

  /// Tells the row of an id whose image is missing from a header, by the digits where the id would
  /// be.
  [[nodiscard]] bool is_another_entry(const TableRow& row, const TableRow& entry) const {
    const auto column = std::ranges::find_if(entry.cells, names_image_) - entry.cells.begin();
    if (row.cells.size() != entry.cells.size() || column == std::ssize(row.cells)) return false;
    const std::string& id = row.cells[column];
    return !looks_like_image(entry.cells[column]) &&
           id.find_first_of("0123456789") != std::string::npos &&
           (parse_real(id) || id.size() == entry.cells[column].size());
  }

  std::string_view text_;
  CellTest names_image_;
  bool gives_targets_;
};

TableHead json_lines_head(std::string_view text, bool gives_targets) {
  JsonLinesReader reader(text, gives_targets);
  TableHead head{.separator = json_lines, .gives_targets = gives_targets};
  for (std::optional<TableRow> row; head.rows.size() < table_head_rows && (row = reader.next());)
    head.rows.push_back(std::move(*row));
  head.header = reader.keys();
  head.width = head.header.size();
  if (head.width == 0) head.rows.clear();
  return head;
}

void regroup_words(const TableHead& head, Cells& cells) {
  if (head.paths_lack_blanks) {
    const std::vector<std::string_view> words = split(cells.front(), ' ');
    const Cells front(words.begin(), words.end());
    cells.insert(cells.erase(cells.begin()), front.begin(), front.end());
  }
  if (head.labels_have_blanks && cells.size() > 2)
    cells = {cells.front(), join({cells.begin() + 1, cells.end()}, " ")};
}

/// Decides which blanks separate cells, in rows such as "7 a.png negative" and "b.png Cessna 172".
TableHead with_blanks_settled(TableHead head, const CellTest& is_path) {
  if (head.separator != ' ' || head.rows.empty()) return head;
  const std::string first = head.rows.front().cells.front();
  head.paths_lack_blanks = first.find(' ') != std::string::npos && !is_path(first) &&
                           is_path(first.substr(first.rfind(' ') + 1));
  const auto [fewest, most] = std::ranges::minmax(head.rows | std::views::transform(filled));
  head.labels_have_blanks = head.header.empty() && !head.paths_lack_blanks && most > 2 &&
                            (head.gives_targets ? fewest < most : fewest == 2);
  for (TableRow& row : head.rows) regroup_words(head, row.cells);
  if (head.header.empty()) head.width = head.rows.front().cells.size();
  return head;
}

TableHead delimited_head(std::string_view text, const CellTest& is_path, const CellTest& is_id,
                         bool gives_targets) {
  for (const CellTest& names_image : {CellTest(looks_like_image), is_id}) {
    const HeadFinder finder(text, names_image, gives_targets);
    const char separator = finder.likeliest_separator();
    // The blank in "apple pie/1.jpg" separates nothing, unlike that in "pie 1.jpg".
    const auto is_whole_path = [&](std::string_view line) {
      return line.find(' ') != std::string_view::npos && names_image(line) && is_path(line);
    };
    const bool are_paths =
        separator == ' ' && HeadFinder(text, is_whole_path).rows_with_images(whole_lines, 1) > 0;
    if (!are_paths && finder.rows_with_images(separator, 2) > 0)
      return with_blanks_settled(finder.head(separator, 2), is_path);
    // All first rows may be of images with no tags, below a header that shows the columns.
    const bool has_columns = gives_targets && separator != ' ' &&
                             std::ranges::any_of(first_rows(text, separator), has_two_cells);
    if (!has_columns && finder.rows_with_images(whole_lines, 1) > 0)
      return finder.head(whole_lines, 1);
    if (finder.rows_with_images(separator, 1) > 0) return finder.head(separator, 1);
  }
  const HeadFinder finder(text, looks_like_image, gives_targets);
  const char separator = finder.likeliest_separator();
  // A table that is too wide has no rows under its own separator, so another one has been chosen.
  if (std::ranges::none_of(first_rows(text, separator), has_two_cells)) {
    for (const char other : separators) std::ignore = first_rows(text, other, /*strict=*/true);
  }
  return finder.head(separator, 2);
}

}  // namespace

std::optional<std::size_t> column_headed(const Cells& header, Words headings) {
  for (const std::string_view heading : headings) {
    const auto found = std::ranges::find(header, heading, folded_name);
    if (found != header.end()) return found - header.begin();
  }
  return std::nullopt;
}

std::string heading_of(const TableHead& head, std::size_t column) {
  return head.header.empty() || head.header[column].empty() ? std::to_string(column + 1)
                                                            : head.header[column];
}

std::string describe_header(const TableHead& head) {
  return head.header.empty() ? fmt::format("They are numbered from 1 to {}.", head.width)
                             : fmt::format("It has {}.", some_of(head.header, 12));
}

std::optional<std::size_t> path_column_in(const Cells& header) {
  return column_headed(header, {"path", "filepath", "imagepath", "imgpath", "file", "filename",
                                "imagefile", "imagename", "image", "img", "fname"});
}

std::optional<std::size_t> label_column_in(const Cells& header) {
  return column_headed(header, {"label", "labels", "class", "classname", "category", "classid",
                                "target", "species", "diagnosis", "dx"});
}

TableHead find_table_head(std::string_view text, bool is_json, const CellTest& is_path,
                          const CellTest& is_id, bool gives_targets) {
  if (text.size() > table_head_bytes) {
    text = text.substr(0, text.find_last_of("\r\n", table_head_bytes));
    if (text.size() > table_head_bytes) {
      fail_data("its first line is longer than the limit of {}.", format_bytes(table_head_bytes),
                Remedy("Write one image a line, as in \"cat/1.jpg,cat\"."));
    }
  }
  TableHead head = is_json ? json_lines_head(text, gives_targets)
                           : delimited_head(text, is_path, is_id, gives_targets);
  if (head.rows.empty()) {
    fail_data("has no rows of a path and a label.",
              Remedy("Write one image a line, as in \"cat/1.jpg,cat\"."));
  }
  if (gives_targets && head.header.empty()) {
    for (const TableRow& row : head.rows) head.width = std::max(head.width, row.cells.size());
  }
  return head;
}

void for_each_image_row(std::string_view text, const TableHead& head,
                        const std::function<void(const TableRow&)>& visit) {
  if (head.separator == json_lines) {
    for (JsonLinesReader reader(text, head.gives_targets);
         const std::optional<TableRow> row = reader.next();)
      visit(*row);
    return;
  }
  for (TableReader reader(text, head.separator); auto row = next_row(reader, head.separator);) {
    // Tables that were concatenated repeat their header.
    if (row->line < head.first_line || is_comment(*row) || row->cells == head.header) continue;
    regroup_words(head, row->cells);
    visit(*row);
  }
}

}  // namespace residua
