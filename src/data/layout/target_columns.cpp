#include "data/layout/target_columns.h"

#include <algorithm>

#include "base/text.h"
#include "data/classes.h"
#include "data/layout/cells.h"
#include "data/layout/names.h"
#include "data/layout/tags.h"

namespace residua {
namespace {

using ColumnList = std::vector<std::size_t>;

/// Counts the kinds of cells in a column, other than the missing ones.
struct ColumnProfile {
  std::size_t column = 0;
  Index filled = 0;
  Index truths = 0;
  Index numbers = 0;
  Index minus_ones = 0;
  Index lists = 0;
  Index with_blanks = 0;

  void add(const TableRow& row) {
    const std::string_view cell = cell_of(row, column);
    if (is_missing(cell)) return;
    const std::optional<double> number = number_in(cell);
    ++filled;
    truths += truth_of(cell) ? 1 : 0;
    numbers += number ? 1 : 0;
    minus_ones += number == -1 ? 1 : 0;
    lists += !number && lists_tags(cell) ? 1 : 0;
    with_blanks += cell.find(' ') != std::string_view::npos ? 1 : 0;
  }

  /// A column with -1 or a few other cells counts, so that those raise errors and it is not
  /// dropped.
  [[nodiscard]] bool holds_flags() const {
    const Index others = filled - truths - minus_ones;
    return truths > others && others <= std::max<Index>(filled / 50, 1);
  }
  [[nodiscard]] bool holds_numbers() const { return 2 * numbers > filled; }
};

std::vector<ColumnProfile> empty_profiles(const ColumnList& columns) {
  std::vector<ColumnProfile> profiles;
  profiles.reserve(columns.size());
  for (const std::size_t column : columns) profiles.push_back({column});
  return profiles;
}

std::string last_word_of_heading(const TableHead& head, std::size_t column) {
  const std::vector<std::string> words = words_in(head.header.empty() ? "" : head.header[column]);
  return words.empty() ? "" : words.back();
}

bool may_hold_tags(const TableHead& head, const ColumnProfile& profile) {
  const std::string word = last_word_of_heading(head, profile.column);
  return profile.lists > 0 ||
         is_named(word, {"labels", "tags", "classes", "categories", "findings"}) ||
         (profile.with_blanks > 0 &&
          is_named(word, {"label", "tag", "class", "category", "target", "targets", "ids"}));
}

/// Returns all columns of 0 and 1 as one reading, and each column of tags as another.
std::vector<ColumnList> multilabel_readings(const TableHead& head,
                                            const std::vector<ColumnProfile>& profiles) {
  std::vector<ColumnList> readings(1);
  for (const ColumnProfile& profile : profiles) {
    if (profile.holds_flags()) {
      readings.front().push_back(profile.column);
    } else if (profiles.size() == 1 || may_hold_tags(head, profile)) {
      readings.push_back({profile.column});
    }
  }
  if (readings.front().empty()) readings.erase(readings.begin());
  return readings;
}

/// Returns each column of numbers as a reading, and then all of them together.
std::vector<ColumnList> regression_readings(const TableHead& head,
                                            const std::vector<ColumnProfile>& profiles) {
  ColumnList numeric;
  for (const ColumnProfile& profile : profiles) {
    if (profiles.size() == 1 ||
        (profile.holds_numbers() && last_word_of_heading(head, profile.column) != "id"))
      numeric.push_back(profile.column);
  }
  const auto headed = column_headed(head.header, {"target"});
  if (std::ranges::count(numeric, headed) > 0) return {{headed.value()}};
  std::vector<ColumnList> readings;
  for (const std::size_t column : numeric) readings.push_back({column});
  if (numeric.size() > 1) readings.push_back(numeric);
  return readings;
}

std::string label_column_flag(const TableHead& head, const ColumnList& columns) {
  constexpr std::size_t most_named = 50;
  std::vector<std::string> names;
  for (const std::size_t column : std::span(columns).first(std::min(columns.size(), most_named))) {
    const std::string heading = heading_of(head, column);
    names.push_back(heading.find(',') == std::string::npos ? heading : std::to_string(column + 1));
  }
  return "--label-column " + shell_word(join(names, ",")) +
         (columns.size() > most_named ? ",..." : "");
}

[[noreturn]] void refuse_readings(const TableHead& head, Task task,
                                  const std::vector<ColumnList>& readings) {
  if (readings.empty()) {
    fail_data(
        "has no column of {}.", task == Task::regression ? "numbers" : "0 and 1, or of tags",
        Remedy("Name the targets with --label-column, or check --task. {}", describe_header(head)));
  }
  constexpr std::size_t most_shown = 12;
  std::vector<std::string> flags;
  for (const ColumnList& reading : readings) {
    if (flags.size() + 1 < most_shown || &reading == &readings.back())
      flags.push_back(label_column_flag(head, reading));
  }
  fail_data("it is unclear which columns hold the targets.",
            Remedy("Add {}{}.", join(flags, ", or "),
                   flags.size() < readings.size() ? ", or name others" : ""));
}

/// Where the targets have names, other columns of numbers cannot stand in for theirs. Only a column
/// of tags can, in a table that has a column for none of them.
void keep_readings_of_named_targets(const TableHead& head, const WantedTargets& wanted,
                                    const std::vector<ColumnProfile>& profiles,
                                    std::vector<ColumnList>& readings) {
  if (wanted.names.empty() || wanted.names == numbered_classes(std::ssize(wanted.names))) return;
  std::erase_if(readings, [&](const ColumnList& reading) {
    const auto profile = std::ranges::find(profiles, reading.front(), &ColumnProfile::column);
    return wanted.task == Task::regression || profile->holds_flags();
  });
  std::vector<std::string> absent = wanted.names;
  std::erase_if(absent, [&](const std::string& name) {
    return column_headed(head.header, {folded_name(name)}).has_value();
  });
  const bool has_some = std::ranges::any_of(profiles, [&](const ColumnProfile& profile) {
    return profile.holds_flags() && !head.header.empty() &&
           std::ranges::count(wanted.names, folded_name(head.header[profile.column]), folded_name) >
               0;
  });
  if (absent.empty() || (!readings.empty() && !has_some)) return;
  fail_data("has no column for the target{} {}.", absent.size() > 1 ? "s" : "", some_of(absent),
            Remedy("Give each target a column of its name, with empty cells where it is not known. "
                   "{}",
                   describe_header(head)));
}

}  // namespace

void infer_target_columns(std::string_view text, const TableHead& head, const WantedTargets& wanted,
                          TableColumns& columns) {
  std::vector<ColumnProfile> profiles = empty_profiles(columns.spare);
  for_each_image_row(text, head, [&](const TableRow& row) {
    for (ColumnProfile& profile : profiles) profile.add(row);
  });
  std::erase_if(profiles, [&](const ColumnProfile& profile) {
    return profile.filled == 0 ||
           (profile.column < columns.path && numbers_the_rows(head, profile.column));
  });
  if (profiles.empty()) {
    columns.labels = TableColumns::Labels::absent;
    return;
  }
  std::vector<ColumnList> readings = wanted.task == Task::regression
                                         ? regression_readings(head, profiles)
                                         : multilabel_readings(head, profiles);
  keep_readings_of_named_targets(head, wanted, profiles, readings);
  if (readings.size() != 1) refuse_readings(head, wanted.task, readings);
  columns.label = readings.front();
  columns.labels = TableColumns::Labels::presumed;
  std::erase_if(columns.spare,
                [&](std::size_t column) { return std::ranges::count(columns.label, column) > 0; });
}

std::string advice_on_task(const TableHead& head, const ColumnList& columns) {
  std::vector<ColumnProfile> profiles = empty_profiles(columns);
  for (ColumnProfile& profile : profiles) {
    for (const TableRow& row : head.rows) profile.add(row);
  }
  std::string advice;
  if (std::ranges::count_if(profiles, &ColumnProfile::holds_flags) > 1 ||
      std::ranges::any_of(
          profiles, [&](const ColumnProfile& profile) { return may_hold_tags(head, profile); }))
    advice += " If an image may have several labels, add --task multilabel.";
  if (std::ranges::any_of(profiles, [](const ColumnProfile& profile) {
        return profile.holds_numbers() && !profile.holds_flags();
      }))
    advice += " To predict numbers, add --task regression.";
  return advice;
}

}  // namespace residua
