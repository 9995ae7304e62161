#include "data/layout/table_comparison.h"

#include <algorithm>

#include "data/classes.h"
#include "data/targets.h"

namespace residua {

void FileLabels::add(const TreeImages& images, SplitKind kind) {
  std::vector<std::int32_t> numbers;
  numbers.reserve(images.set.classes.size());
  for (const std::string& name : images.set.classes) numbers.push_back(names.number_of(name));
  for (Index i = 0; i < images.set.size(); ++i) {
    if (images.files[i] == no_file || images.set.labels[i] == no_label) continue;
    labels[images.files[i]] = numbers[images.set.labels[i]];
    kinds[images.files[i]] = kind;
  }
}

Comparison compare(const TablePart& part, const FileLabels& other) {
  const TreeImages& all = part.table->rows;
  // The table may have numbers or other names for the same classes.
  std::vector<std::int32_t> other_label_of(all.set.classes.size(), no_label);
  std::vector<std::int32_t> table_label_of(other.names.texts.size(), no_label);
  const auto pair_up = [&](std::int32_t in_table, std::int32_t in_other) {
    other_label_of[in_table] = in_other;
    table_label_of[in_other] = in_table;
  };
  for (std::int32_t label = 0; label < std::ssize(other_label_of) && !all.set.numbering; ++label) {
    const auto same = other.names.numbers.find(all.set.classes[label]);
    if (same != other.names.numbers.end()) pair_up(label, same->second);
  }
  Comparison result;
  for (const std::uint32_t row : part.rows) {
    const std::int32_t own = all.set.labels[row];
    const std::int32_t label = other.label_of(all.files[row]);
    result.missing += all.files[row] == no_file ? 1 : 0;
    if (label == no_label) continue;
    ++result.shared;
    result.moved += other.kinds[all.files[row]] != part.kind ? 1 : 0;
    if (own == no_label) continue;
    if (other_label_of[own] == no_label && table_label_of[label] == no_label) pair_up(own, label);
    if (other_label_of[own] != label && !result.conflict) result.conflict = row;
  }
  return result;
}

bool have_same_targets(const TablePart& first, const TablePart& second) {
  const TreeImages& one = first.table->rows;
  const TreeImages& other = second.table->rows;
  if (one.set.task == Task::classify) return true;
  std::map<Index, Index> row_of;
  for (const std::uint32_t row : first.rows) row_of[one.files[row]] = row;
  return one.set.classes == other.set.classes &&
         std::ranges::all_of(second.rows, [&](std::uint32_t row) {
           const auto found = row_of.find(other.files[row]);
           return found != row_of.end() &&
                  are_labelled_alike(one.set, found->second, other.set, row);
         });
}

void label_lists_from_tables(const FileTree& tree, FoundTables& found) {
  for (const LabelTable& master : found.tables) {
    const auto is_whole = [&](const TablePart& part) {
      return part.table == &master && !part.split_is_stated;
    };
    if (master.rows.set.classes.empty() || std::ranges::none_of(found.parts, is_whole)) continue;
    FileIds row_of(tree.file_count(), no_file);
    for (std::int32_t row = 0; row < master.rows.set.size(); ++row) {
      if (master.rows.files[row] != no_file) row_of[master.rows.files[row]] = row;
    }
    for (TablePart& list : found.parts) {
      if (!list.table->rows.set.classes.empty()) continue;
      std::vector<std::uint32_t> rows;
      for (const std::uint32_t row : list.rows) {
        const Index file = list.table->rows.files[row];
        if (file != no_file && row_of[file] != no_file) rows.push_back(row_of[file]);
      }
      if (rows.size() == list.rows.size())
        list = {.table = &master,
                .kind = list.kind,
                .split_is_stated = true,
                .rows = std::move(rows),
                .list = list.table};
    }
  }
}

void label_lists_from_folders(const FileLabels& folders, FoundTables& found) {
  for (LabelTable& list : found.tables) {
    ImageSet& set = list.rows.set;
    const auto has_label = [&](Index file) { return folders.label_of(file) != no_label; };
    if (!set.classes.empty() || 2 * std::ranges::count_if(list.rows.files, has_label) < set.size())
      continue;
    std::ranges::transform(list.rows.files, set.labels.begin(),
                           [&](Index file) { return folders.label_of(file); });
    name_classes(set, folders.names.texts.strings());
  }
}

}  // namespace residua
