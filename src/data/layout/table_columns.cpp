#include "data/layout/table_columns.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "data/classes.h"
#include "data/layout/cells.h"
#include "data/layout/names.h"

namespace residua {
namespace {

std::optional<std::size_t> column_named(const TableHead& head, std::string_view choice) {
  if (const auto found = column_headed(head.header, {folded_name(choice)})) return found;
  const Index number = parse_integer(choice).value_or(0);
  if (number >= 1 && std::cmp_less_equal(number, head.width)) return number - 1;
  return std::nullopt;
}

std::size_t chosen_column(const TableHead& head, std::string_view choice, const char* flag) {
  if (const auto found = column_named(head, choice)) return *found;
  fail_data("has no column \"{}\" for {}.", choice, flag,
            Remedy("{}", head.header.empty() ? "Without a header, give a column's number, from 1."
                                             : suggest(choice, head.header)));
}

/// Tells whether the words of a cell are groups of a label and four coordinates.
bool lists_boxes(std::string_view cell) {
  const std::vector<std::string_view> words = split(cell, ' ');
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (parse_real(words[i]).has_value() != (i % 5 != 0)) return false;
  }
  return words.size() % 5 == 0;
}

class ColumnFinder {
 public:
  ColumnFinder(const TableHead& head, std::size_t path, const ColumnChoice& choice,
               const WantedTargets& wanted)
      : head_(head), choice_(choice), wanted_(wanted), columns_{path} {}

  TableColumns find(const std::set<std::string, std::less<>>& known_classes) {
    if (choice_.label) {
      choose_labels(*choice_.label);
    } else if (wanted_.task != Task::classify) {
      find_named_targets();
    } else if (const auto headed = label_column_in(head_.header);
               headed && *headed != columns_.path) {
      columns_.label = {*headed};
    }
    find_split();
    find_group();
    columns_.labels =
        columns_.label.empty() ? TableColumns::Labels::unclear : TableColumns::Labels::declared;
    if (columns_.label.empty()) columns_.spare = free_columns();
    if (wanted_.task != Task::classify) return columns_;
    if (columns_.label.empty()) infer_labels(known_classes);
    columns_.label_has_boxes =
        columns_.label.size() == 1 && all_cells(columns_.label.front(), lists_boxes);
    if (columns_.label_has_boxes) columns_.labels = TableColumns::Labels::declared;
    return columns_;
  }

 private:
  template <class Test>
  [[nodiscard]] bool all_cells(std::size_t column, const Test& test) const {
    return std::ranges::all_of(head_.rows, [&](const TableRow& row) {
      return static_cast<bool>(test(cell_of(row, column)));
    });
  }

  /// Returns the columns that have no purpose yet.
  [[nodiscard]] std::vector<std::size_t> free_columns() const {
    std::vector<std::size_t> free;
    for (std::size_t column = 0; column < head_.width; ++column) {
      // A data frame's index has no heading, and neither it nor a fold's number is a label.
      // A target may be missing throughout the first rows.
      const bool blank = (wanted_.task == Task::classify &&
                          all_cells(column, [](std::string_view cell) { return cell.empty(); })) ||
                         (!head_.header.empty() &&
                          (head_.header[column].empty() ||
                           is_named(head_.header[column], {"unnamed:0", "fold", "kfold"})));
      if (!blank && column != columns_.path && column != columns_.split &&
          column != columns_.group && std::ranges::count(columns_.label, column) == 0)
        free.push_back(column);
    }
    return free;
  }

  void choose_labels(const std::string& choice) {
    // A heading may itself hold a comma.
    const auto names =
        column_named(head_, choice) ? std::vector<std::string_view>{choice} : split(choice, ',');
    for (const std::string_view name : names)
      columns_.label.push_back(chosen_column(head_, trim(name), "--label-column"));
  }

  /// Takes the columns that have the names of the wanted targets, if all are there.
  void find_named_targets() {
    std::vector<std::size_t> found;
    for (const std::string& name : wanted_.names) {
      const auto exact = std::ranges::find(head_.header, name, class_name_of);
      std::optional<std::size_t> column = head_.header.empty()
                                              ? column_named(head_, name)
                                              : column_headed(head_.header, {folded_name(name)});
      if (exact != head_.header.end()) column = exact - head_.header.begin();
      if (!column || column == columns_.path) return;
      found.push_back(*column);
    }
    columns_.label = found;
  }

  [[nodiscard]] bool names_splits(std::size_t column) const {
    if (!all_cells(column, split_named)) return false;
    // With two columns, "train" may be a class.
    const auto trains = [](std::string_view cell) { return split_named(cell) == SplitKind::train; };
    return head_.width > 2 || !all_cells(column, trains);
  }

  [[nodiscard]] bool flags_a_split(std::size_t column) const {
    if (head_.header.empty() || !all_cells(column, truth_of)) return false;
    const std::string heading = folded_name(head_.header[column]);
    // Among one-hot columns of 0 and 1, "train" may be a class.
    if (split_named(heading))
      return !columns_.label.empty() || split_named(heading) != SplitKind::train ||
             !all_cells(column, parse_real);
    return heading.starts_with("is") && split_in_name(heading.substr(2));
  }

  /// Finds a column of splits in which some cells are not understood, so that those raise errors.
  [[nodiscard]] std::optional<std::size_t> headed_split_column() const {
    if (const auto certain = column_headed(head_.header, {"split", "partition"})) return certain;
    const auto likely =
        column_headed(head_.header, {"set", "subset", "usage", "datasplit", "dataset"});
    const bool names_none =
        !likely || all_cells(*likely, [](std::string_view cell) { return !split_named(cell); });
    return names_none ? std::nullopt : likely;
  }

  void find_split() {
    if (choice_.split) {
      if (!is_none(*choice_.split))
        columns_.split = chosen_column(head_, *choice_.split, "--split-column");
    } else {
      const std::vector<std::size_t> free = free_columns();
      const auto found = std::ranges::find_if(
          free, [&](std::size_t column) { return names_splits(column) || flags_a_split(column); });
      columns_.split = found != free.end() ? std::optional(*found) : headed_split_column();
      if (std::ranges::count(columns_.label, columns_.split) > 0) columns_.split.reset();
    }
    columns_.split_is_chosen = choice_.split.has_value();
    if (!columns_.split || head_.header.empty()) return;
    const std::string heading = folded_name(head_.header[*columns_.split]);
    columns_.flagged_split = split_in_name(heading.substr(heading.starts_with("is") ? 2 : 0))
                                 .value_or(SplitKind::validation);
    // The 0 and 1 of a column headed "split" could mean either.
    columns_.split_is_flag =
        all_cells(*columns_.split, truth_of) && (choice_.split || flags_a_split(*columns_.split));
  }

  void find_group() {
    if (choice_.group) {
      if (!is_none(*choice_.group))
        columns_.group = chosen_column(head_, *choice_.group, "--group-column");
    } else if (head_.width > 2) {
      columns_.group = column_headed(
          head_.header, {"patient", "patientid", "subject", "subjectid", "group", "groupid"});
    }
    if (std::ranges::count(columns_.label, columns_.group) > 0) columns_.group.reset();
  }

  [[nodiscard]] bool is_none(const std::string& choice) const {
    return choice == "none" && !column_named(head_, choice);
  }

  /// A few rows may be faulty, so that their own errors are raised when the table is read.
  [[nodiscard]] bool are_one_hot(const std::vector<std::size_t>& columns) const {
    const auto is_faulty = [&](const TableRow& row) {
      Index ones = 0;
      for (const std::size_t column : columns) {
        const std::optional<bool> truth = truth_of(cell_of(row, column));
        if (!truth && !cell_of(row, column).empty()) return true;
        ones += truth == true ? 1 : 0;
      }
      return ones != 1;
    };
    const Index rows = std::ssize(head_.rows);
    return !head_.header.empty() && columns.size() >= 2 &&
           std::ranges::count_if(head_.rows, is_faulty) <= (rows + 5) / 10;
  }

  /// Returns the column of a heading such as "Finding Labels", if there is only one.
  [[nodiscard]] std::vector<std::size_t> columns_ending_in_label(
      std::vector<std::size_t> free) const {
    std::erase_if(free, [&](std::size_t column) {
      const std::vector<std::string> words =
          words_in(head_.header.empty() ? "" : head_.header[column]);
      return words.empty() || !is_named(words.back(), {"label", "labels"});
    });
    return free.size() == 1 ? free : std::vector<std::size_t>();
  }

  void infer_labels(const std::set<std::string, std::less<>>& known_classes) {
    using enum TableColumns::Labels;
    const std::vector<std::size_t>& free = columns_.spare;
    const auto known = std::ranges::find_if(free, [&](std::size_t column) {
      // Among several columns, numbers would match numbered folders by chance.
      return all_cells(column, [&](std::string_view cell) {
        return known_classes.contains(cell) && !parse_real(cell);
      });
    });
    if (known != free.end()) {
      columns_.label = {*known};
    } else {
      columns_.label = are_one_hot(free) ? free : columns_ending_in_label(free);
    }
    if (!columns_.label.empty()) {
      columns_.labels = declared;
    } else if (free.size() != 1) {
      columns_.labels = free.empty() ? absent : unclear;
    } else if (free.front() < columns_.path && numbers_the_rows(head_, free.front())) {
      columns_.labels = row_numbers;
    } else {
      columns_.labels = presumed;
      columns_.label = free;
    }
  }

  const TableHead& head_;
  const ColumnChoice& choice_;
  const WantedTargets& wanted_;
  TableColumns columns_;
};

}  // namespace

std::string_view cell_of(const TableRow& row, std::size_t column) {
  return column < row.cells.size() ? std::string_view(row.cells[column]) : "";
}

std::string TableColumns::label_of(const TableRow& row, const TableHead& head) const {
  if (label.size() == 1) {
    const std::string_view cell = cell_of(row, label.front());
    return std::string(label_has_boxes ? cell.substr(0, cell.find(' ')) : cell);
  }
  std::vector<std::string> hot;
  for (const std::size_t column : label) {
    const std::optional<bool> truth = truth_of(cell_of(row, column));
    if (!truth && !cell_of(row, column).empty()) {
      fail_data(
          Subject{.line = row.line}, "\"{}\" is neither 0 nor 1, as one-hot labels are.",
          cell_of(row, column),
          Remedy("Correct it, or name one column with --label-column. To predict numbers, add "
                 "--task regression."));
    }
    if (truth == true)
      hot.push_back(head.header.empty() ? std::to_string(column + 1) : head.header[column]);
  }
  return join(hot, "|");
}

std::optional<SplitKind> TableColumns::split_of(const TableRow& row) const {
  const std::string_view cell = cell_of(row, split.value());
  if (split_is_chosen && is_named(cell, {"dev", "eval", "holdout"})) return SplitKind::validation;
  if (split_is_chosen && cell == "2") return SplitKind::test;
  const std::optional<bool> flagged = truth_of(cell);
  if (!flagged || !(split_is_flag || split_is_chosen)) return split_in_name(cell);
  if (*flagged) return flagged_split;
  return flagged_split == SplitKind::train ? SplitKind::test : SplitKind::train;
}

std::size_t find_path_column(const TableHead& head, const ColumnChoice& choice,
                             const CellTest& is_id) {
  if (choice.path) return chosen_column(head, *choice.path, "--path-column");
  const Cells& first = head.rows.front().cells;
  const std::optional<std::size_t> headed = path_column_in(head.header);
  if (headed && looks_like_image(cell_of(head.rows.front(), *headed))) return *headed;
  if (const auto image = std::ranges::find_if(first, looks_like_image); image != first.end())
    return image - first.begin();
  // A label such as 1 may be the name of an image too, but only ids differ from row to row.
  std::size_t best = headed.value_or(0);
  std::size_t most = 0;
  for (std::size_t column = 0; column < head.width; ++column) {
    if (column == label_column_in(head.header) ||
        (!head.header.empty() && head.header[column].empty()))
      continue;
    std::set<std::string_view> ids;
    for (const TableRow& row : head.rows) {
      if (is_id(cell_of(row, column))) ids.insert(cell_of(row, column));
    }
    if (ids.size() > most || (ids.size() == most && most > 0 && column == headed)) {
      best = column;
      most = ids.size();
    }
  }
  return best;
}

TableColumns find_table_columns(const TableHead& head, std::size_t path, const ColumnChoice& choice,
                                const std::set<std::string, std::less<>>& known_classes,
                                const WantedTargets& wanted) {
  return ColumnFinder(head, path, choice, wanted).find(known_classes);
}

bool numbers_the_rows(const TableHead& head, std::size_t column) {
  const auto first = parse_integer(cell_of(head.rows.front(), column));
  if (head.rows.size() < 3 || (first != 0 && first != 1)) return false;
  for (Index i = 0; i < std::ssize(head.rows); ++i) {
    if (parse_integer(cell_of(head.rows[i], column)) != first.value() + i) return false;
  }
  return true;
}

}  // namespace residua
