#include "data/layout/table_targets.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "data/classes.h"
#include "data/layout/cells.h"
#include "data/layout/names.h"
#include "data/targets.h"

namespace residua {
namespace {

bool may_separate_thousands(std::string_view number) {
  const std::size_t first = number.find_first_of("0123456789");
  const std::size_t comma = number.find(',');
  return first < comma && comma - first <= 3 && number[first] != '0' && number.size() - comma == 4;
}

/// Sorts tags by their text, but numbered ones by their value.
void sort_tags(std::vector<std::string>& names) {
  std::ranges::sort(names);
  if (std::ranges::all_of(names,
                          [](const std::string& name) { return parse_integer(name).has_value(); }))
    std::ranges::stable_sort(names, {}, parse_integer);
}

}  // namespace

void TargetCollector::add(const TableRow& row) {
  if (may_hold_tags()) {
    const std::string cell(cell_of(row, columns_.front()));
    cell_of_row_.push_back(cell_numbers_.number_of(cell));
    if (cell_of_row_.back() == std::ssize(cells_)) cells_.push_back({cell, row.line});
    ++cells_[cell_of_row_.back()].rows;
    return;
  }
  check_target_count(std::ssize(values_) / std::ssize(columns_) + 1, std::ssize(columns_));
  std::vector<double> values;
  values.reserve(columns_.size());
  for (const std::size_t column : columns_) {
    const std::string_view cell = cell_of(row, column);
    values.push_back(wanted_.task == Task::multilabel ? flag_in(cell, row.line, column)
                                                      : measurement_in(cell, row.line, column));
  }
  values_.insert(values_.end(), values.begin(), values.end());
}

std::string TargetCollector::finish(ImageSet& set) {
  if (may_hold_tags() && holds_tags()) return give_tags(set);
  for (const Index number : cell_of_row_)
    values_.push_back(flag_in(cells_[number].text, cells_[number].line, columns_.front()));
  check_decimal_marks();
  std::vector<std::string> names;
  for (const std::size_t column : columns_) {
    const std::string name = class_name_of(heading_of(head_, column));
    if (std::ranges::count(names, name) > 0) {
      fail_data("two of the targets are named \"{}\".", name,
                Remedy("Give each column its own heading, and name it once in --label-column."));
    }
    names.push_back(name);
  }
  if (!std::ranges::all_of(values_, [](double value) { return std::isnan(value); }))
    give_targets(set, wanted_.task, TargetNaming::columns, std::move(names), std::move(values_));
  if (wanted_.task == Task::multilabel) return "0/1 labels";
  return first_comma_ ? "targets with decimal commas" : "targets";
}

bool TargetCollector::holds_tags() const {
  const std::string heading = folded_name(heading_of(head_, columns_.front()));
  const bool names_a_target = std::ranges::count(wanted_.names, heading, folded_name) > 0;
  if (wanted_.names.size() > 1 && !names_a_target) return true;
  // Unless some cell lists several numbers, a column of numbers is one label, in which 2, 0,5 or
  // the odd word is an error and not a tag.
  Index flags = 0;
  Index words = 0;
  for (const TagCell& cell : cells_) {
    if (is_missing(cell.text)) continue;
    const bool is_single = truth_of(cell.text) || number_in(cell.text);
    if (!is_single && cell.text.find_first_not_of("0123456789 ,;|[]()") == std::string::npos)
      return true;
    (is_single ? flags : words) += cell.rows;
  }
  return words > flags;
}

double TargetCollector::flag_in(std::string_view cell, Index line, std::size_t column) const {
  if (const std::optional<bool> truth = truth_of(cell)) return *truth ? 1 : 0;
  if (is_missing(cell)) return missing_target;
  fail_data(Subject{.line = line}, R"("{}" in the column "{}" is neither 0 nor 1.)", cell,
            heading_of(head_, column),
            Remedy("Write 0, 1, or nothing for a label that is not known; or check --label-column "
                   "and --task.{}",
                   may_hold_tags() ? " Numbered tags go in lists, as in [2] or [0, 5]." : ""));
}

double TargetCollector::measurement_in(std::string_view cell, Index line, std::size_t column) {
  if (is_missing(cell)) return missing_target;
  const std::optional<double> number = number_in(cell);
  if (!number || std::abs(*number) > max_target_magnitude) {
    fail_data(
        Subject{.line = line}, R"("{}" in the column "{}" is {}.)", cell, heading_of(head_, column),
        number ? fmt::format("past the limit of {}", max_target_magnitude) : "not a finite number",
        Remedy("Write a number without units or thousands separators, or nothing for a value "
               "that is not known."));
  }
  if (cell.find(',') != std::string_view::npos) {
    if (!first_comma_) first_comma_ = {line, column, std::string(cell)};
    comma_is_decimal_ = comma_is_decimal_ || !may_separate_thousands(cell);
  } else if (!first_point_ && cell.find('.') != std::string_view::npos) {
    first_point_ = {line, column, std::string(cell)};
  }
  return *number;
}

void TargetCollector::check_decimal_marks() const {
  if (!first_comma_) return;
  const auto& [line, column, text] = *first_comma_;
  if (first_point_) {
    fail_data(Subject{.line = line},
              R"("{}" in the column "{}" has a comma, but "{}" on line {} has a point.)", text,
              heading_of(head_, column), first_point_->text, first_point_->line,
              Remedy("Use one decimal mark throughout, and no thousands separators."));
  }
  // Spreadsheets separate cells by semicolons where the comma is the decimal mark.
  if (comma_is_decimal_ || head_.separator == ';') return;
  fail_data(Subject{.line = line},
            R"(the comma of "{}" in the column "{}" may mark decimals or thousands.)", text,
            heading_of(head_, column),
            Remedy("Write decimal points, and no thousands separators."));
}

std::string TargetCollector::give_tags(ImageSet& set) {
  const std::string separator = split_tags(cells_, wanted_.names);
  std::map<std::string, Index> position_of;
  for (TagCell& cell : cells_) {
    for (std::string& tag : cell.tags) position_of[tag = class_name_of(tag)] = 0;
  }
  const Index width = std::ssize(position_of);
  check_target_count(set.size(), width);
  std::vector<std::string> names;
  names.reserve(width);
  for (const auto& entry : position_of) names.push_back(entry.first);
  sort_tags(names);
  for (Index k = 0; k < width; ++k) position_of[names[k]] = k;
  std::vector<double> values(set.size() * width);
  for (Index i = 0; i < set.size(); ++i) {
    const TagCell& cell = cells_[cell_of_row_[i]];
    const std::span<double> row = std::span(values).subspan(i * width, width);
    if (!cell.text.empty() && is_missing(cell.text)) std::ranges::fill(row, missing_target);
    for (const std::string& tag : cell.tags) row[position_of[tag]] = 1;
  }
  if (width > 0)
    give_targets(set, Task::multilabel, TargetNaming::tags, std::move(names), std::move(values));
  return separator.empty() ? "tags" : "tags with " + separator + " between them";
}

}  // namespace residua
