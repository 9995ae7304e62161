#include "data/layout/label_table.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/unicode.h"
#include "data/classes.h"
#include "data/layout/names.h"
#include "data/layout/table_targets.h"
#include "data/layout/target_columns.h"

namespace residua {
namespace {

constexpr Index max_table_bytes = Index{2} << 30;

std::string path_in(const TableRow& row, std::size_t column) {
  std::string path(cell_of(row, column));
  std::ranges::replace(path, '\\', '/');
  return path;
}

/// Reads little of most tables, since a folder may hold hundreds.
std::string start_of(const TableFile& file) {
  constexpr Index first_try = Index{64} << 10;
  Bytes bytes = file.read_start(first_try);
  bool is_cut = std::ssize(bytes) == first_try;
  if (is_cut && std::ranges::count(bytes, '\n') <= Index{2 * table_head_rows}) {
    // Each character of UTF-16 takes two bytes, and a first line past the limit must show as such.
    constexpr Index second_try = 4 * table_head_bytes;
    bytes = file.read_start(second_try);
    is_cut = std::ssize(bytes) == second_try;
  }
  return decode_text(as_text(bytes), file.path.string(), ErrorKind::data, is_cut);
}

std::string whole_text_of(const TableFile& file) {
  return decode_text(as_text(file.read(max_table_bytes)), file.path.string(), ErrorKind::data);
}

/// Returns the one folder that holds the folders of all the set's files, if there is one.
std::optional<std::string> folder_of_classes(const ImageSet& set) {
  std::set<std::filesystem::path> parents;
  for (Index i = 0; i < set.size(); ++i)
    parents.insert(std::filesystem::path(set.name(i)).parent_path().parent_path());
  return parents.size() == 1 ? std::optional(parents.begin()->string()) : std::nullopt;
}

void require_labels(const TableOutline& outline, ImageFinder& finder) {
  using enum TableColumns::Labels;
  const TableHead& head = outline.head;
  if (outline.columns.labels == absent && head.gives_targets)
    fail_data("has no column of targets.", Remedy("Write them beside each image's path."));
  if (outline.columns.labels == absent) {
    fail_data("has no rows of a path and a label.",
              Remedy("Write one image a line, as in \"cat/1.jpg,cat\"."));
  }
  if (outline.columns.labels == unclear) {
    fail_data("it is unclear which column holds the label on line {}.", head.first_line,
              Remedy("Name it with --label-column, or several one-hot columns with commas between "
                     "them. {}{}",
                     describe_header(head), advice_on_task(head, outline.columns.spare)));
  }
  if (outline.columns.labels != row_numbers) return;
  const auto folder = folder_of_classes(
      finder.images_for(outline.file.path, outline.route, outline.some_paths).set);
  fail_data("numbers the images and gives no labels, and tables are not joined by such numbers.",
            Remedy("Give --data {} if its folders are the classes, or a table of paths and labels.",
                   shell_word(folder.value_or("FOLDER") + "/")));
}

class RowCollector {
 public:
  explicit RowCollector(LabelTable& table)
      : table_(table), head_(table.outline.head), columns_(table.outline.columns) {
    if (head_.gives_targets && table.outline.has_labels())
      targets_.emplace(head_, columns_.label, table.outline.wanted);
  }

  void add(const TableRow& row) {
    const Subject line{.line = row.line};
    if (row.cells.size() > head_.width) {
      fail_data(line, "has {} cells, not {}.", row.cells.size(), head_.width,
                Remedy("Put quotes round a cell that holds '{}'.", head_.separator));
    }
    const auto require_cell = [&](std::optional<std::size_t> column, const char* what) {
      if (column && cell_of(row, *column).empty())
        fail_data(line, "the {} is missing.", what, Remedy("Fill it in, or remove the line."));
    };
    require_cell(columns_.path, "path");
    require_cell(columns_.split, "split");
    require_cell(columns_.group, "group");
    const std::string label =
        table_.outline.has_labels() && !targets_ ? columns_.label_of(row, head_) : "";
    const SplitKind kind = columns_.split ? split_in(row) : SplitKind::train;
    if (targets_) targets_->add(row);
    if (columns_.split) table_.splits.push_back(kind);
    paths_.push_back(path_in(row, columns_.path));
    table_.lines.push_back(row.line);
    labels_.push_back(label.empty() ? no_label : label_texts_.number_of(label));
    if (columns_.group)
      groups_.push_back(group_texts_.number_of(std::string(cell_of(row, *columns_.group))));
  }

  void finish(ImageFinder& finder) {
    table_.rows = finder.images_for(table_.outline.file.path, table_.outline.route,
                                    std::move(paths_), table_.splits);
    ImageSet& set = table_.rows.set;
    set.labels = std::move(labels_);
    set.groups = std::move(groups_);
    set.group_names =
        std::make_shared<const std::vector<std::string>>(group_texts_.texts.strings());
    set.from_table = true;
    if (label_texts_.texts.size() > 0) interpret_labels(set, label_texts_.texts.strings());
    set.remarks.push_back(describe_columns(targets_ ? targets_->finish(set) : "labels"));
    if (targets_ && !columns_.spare.empty())
      set.remarks.push_back("columns that are not used: " + some_of(headings(columns_.spare), 12));
  }

 private:
  [[nodiscard]] SplitKind split_in(const TableRow& row) const {
    if (const std::optional<SplitKind> kind = columns_.split_of(row)) return *kind;
    fail_data(
        Subject{.line = row.line}, "\"{}\" is not a split.", cell_of(row, columns_.split.value()),
        Remedy("Write train, val or test. Name the column with --split-column to take 0, 1 and "
               "2 for those, and dev or holdout for val; or add --split-column none."));
  }

  [[nodiscard]] std::vector<std::string> headings(const std::vector<std::size_t>& columns) const {
    std::vector<std::string> all;
    all.reserve(columns.size());
    for (const std::size_t column : columns)
      all.push_back(head_.header.empty() ? std::to_string(column + 1)
                                         : '"' + head_.header[column] + '"');
    return all;
  }

  [[nodiscard]] std::string describe_columns(const std::string& contents) const {
    const char* several = targets_ ? "columns" : "one-hot columns";
    std::string text =
        columns_.label.empty()
            ? "labels from the folders of its paths"
            : fmt::format("{} from {} {}", contents, columns_.label.size() > 1 ? several : "column",
                          some_of(headings(columns_.label), targets_ ? 5 : 3));
    if (columns_.split) text += ", splits from column " + headings({*columns_.split}).front();
    if (columns_.group) text += ", groups from column " + headings({*columns_.group}).front();
    return text;
  }

  LabelTable& table_;
  const TableHead& head_;
  const TableColumns& columns_;
  TextList paths_;
  std::vector<std::int32_t> labels_;
  std::vector<std::int32_t> groups_;
  Vocabulary label_texts_;
  Vocabulary group_texts_;
  std::optional<TargetCollector> targets_;
};

/// Spreadsheets end in such rows. Taken for a missing image, one would distort the targets' scale.
bool sums_up_targets(const TableRow& row, const TableOutline& outline, ImageFinder& finder) {
  const std::string_view cell = cell_of(row, outline.columns.path);
  return outline.head.gives_targets &&
         is_named(cell, {"total", "totals", "grandtotal", "sum", "mean", "average", "count"}) &&
         !finder.finds(outline.file.path, cell);
}

/// A column such as "valid" may mark the images of good quality, and not the validation split.
void refuse_flag_of_most_rows(LabelTable& table) {
  const TableColumns& columns = table.outline.columns;
  if (!columns.split_is_flag || columns.split_is_chosen || table.fault ||
      columns.flagged_split == SplitKind::train ||
      2 * std::ranges::count(table.splits, SplitKind::train) >= std::ssize(table.splits))
    return;
  table.fault = data_problem_from([&] {
    const std::string& heading = table.outline.head.header[columns.split.value()];
    fail_data(in_file(table.outline.file.path),
              "its column \"{}\" would keep most rows out of training.", heading,
              Remedy("Add --split-column {} if that is meant, or --split-column none.",
                     shell_word(heading)));
  });
}

template <class Work>
std::optional<Problem> problem_in_table(const TableFile& file, const Work& work) {
  std::optional<Problem> problem = data_problem_from(work);
  if (problem && problem->subject.file.empty()) problem->subject.file = file.path.string();
  return problem;
}

}  // namespace

TableFile table_on_disk(const std::filesystem::path& path) {
  return {path, [path](Index count) { return InputFile(path).read(0, count); },
          [path](Index limit) { return read_file(path, limit, ErrorKind::data); }};
}

TableFile table_in(const SharedTree& tree, Index file) {
  if (!tree->is_in_archive(file)) return table_on_disk(tree->path(file));
  const auto read = [tree, file](Index limit) { return tree->read(file, limit); };
  return {tree->path(file),
          [read](Index count) {
            Bytes bytes = read(max_table_bytes);
            bytes.resize(std::min(count, std::ssize(bytes)));
            return bytes;
          },
          read};
}

TableOutline outline_table(TableFile file, ImageFinder& finder, const ColumnChoice& choice,
                           const std::set<std::string, std::less<>>& known_classes,
                           WantedTargets wanted) {
  TableOutline outline{std::move(file), std::move(wanted)};
  const std::filesystem::path& path = outline.file.path;
  const CellTest is_path = [&](std::string_view cell) {
    return finder.is_file(path, cell) || finder.has_image_named(cell, /*with_folder=*/true);
  };
  const CellTest is_id = [&](std::string_view cell) { return finder.finds(path, cell); };
  const auto problem = problem_in_table(outline.file, [&] {
    outline.head = find_table_head(start_of(outline.file),
                                   is_named(path.extension().string(), {".jsonl", ".ndjson"}),
                                   is_path, is_id, outline.wanted.task != Task::classify);
    outline.columns.path = find_path_column(outline.head, choice, is_id);
    for (const TableRow& row : outline.head.rows)
      outline.some_paths.push_back(path_in(row, outline.columns.path));
    outline.route = finder.route_for(path, outline.some_paths);
  });
  if (problem) raise_problem(*problem);
  outline.no_labels = problem_in_table(outline.file, [&] {
    outline.columns.labels = TableColumns::Labels::unclear;
    outline.columns = find_table_columns(outline.head, outline.columns.path, choice, known_classes,
                                         outline.wanted);
    if (outline.head.gives_targets && outline.columns.label.empty()) {
      // A table that names no image that is there is not worth reading to its end.
      infer_target_columns(
          outline.route.found > 0 ? whole_text_of(outline.file) : start_of(outline.file),
          outline.head, outline.wanted, outline.columns);
    }
    require_labels(outline, finder);
  });
  return outline;
}

LabelTable read_label_table(TableOutline outline, ImageFinder& finder) {
  LabelTable table{std::move(outline)};
  const TableFile& file = table.outline.file;
  const auto problem = problem_in_table(file, [&] {
    const std::string text = whole_text_of(file);
    RowCollector collector(table);
    for_each_image_row(text, table.outline.head, [&](const TableRow& row) {
      if (sums_up_targets(row, table.outline, finder)) return;
      auto fault = problem_in_table(file, [&] { collector.add(row); });
      if (!table.fault) table.fault = std::move(fault);
    });
    if (table.lines.empty() && table.fault) raise_problem(*table.fault);
    if (table.lines.empty())
      fail_data("lists no images.", Remedy("Write one a line, with its label."));
    collector.finish(finder);
  });
  if (problem) raise_problem(*problem);
  refuse_flag_of_most_rows(table);
  ImageSet& set = table.rows.set;
  if (table.outline.route.kind != CellRoute::Kind::path)
    set.remarks.push_back("images are found by name, such as " + set.name(0));
  return table;
}

void label_by_folders(ImageSet& set) {
  Vocabulary folders;
  std::vector<std::int32_t> labels;
  labels.reserve(set.size());
  for (Index i = 0; i < set.size(); ++i) {
    const std::string path = set.name(i);
    labels.push_back(folders.number_of(path.substr(0, path.rfind('/') + 1)));
  }
  std::vector<std::string> names = folders.texts.strings();
  std::string_view start = folders.texts[0];
  std::string_view end = start;
  for (const std::string& name : names) {
    start = start.substr(0, std::ranges::mismatch(start, name).in1 - start.begin());
    end = shared_ending(end, name);
  }
  const std::size_t before = start.rfind('/') + 1;
  const std::size_t after = end.size() - std::min(end.find('/'), end.size());
  for (std::string& name : names) {
    if (name.size() <= before + after) return;
    name = name.substr(before, name.size() - before - after);
    if (names_storage(name.substr(0, name.find('/')))) return;
  }
  set.labels = std::move(labels);
  set.numbering.reset();
  name_classes(set, names);
}

bool are_placeholder_targets(const ImageSet& set, const std::vector<std::uint32_t>& rows) {
  return set.task != Task::classify && rows.size() >= 3 &&
         std::ranges::all_of(rows, [&](std::uint32_t row) {
           return std::ranges::all_of(set.targets_of(row),
                                      [](double value) { return value == 0 || std::isnan(value); });
         });
}

TreeImages take_rows(const LabelTable& table, std::vector<std::uint32_t> rows, SplitKind kind,
                     const LayoutOptions& options, LeftOut& skipped) {
  if (table.fault) raise_problem(*table.fault);
  const ImageSet& all = table.rows.set;
  const auto lacks_label = [&](std::uint32_t row) { return all.labels[row] == no_label; };
  const auto first = std::ranges::find_if(rows, lacks_label);
  const bool none_has_one = std::ranges::all_of(rows, lacks_label);
  bool unlabelled = none_has_one && (kind == SplitKind::test || all.classes.empty());
  unlabelled = unlabelled || (kind == SplitKind::test && are_placeholder_targets(all, rows));
  if (first != rows.end() && !unlabelled) {
    if (options.skip_unlabelled && !none_has_one) {
      if (skipped.count == 0) skipped.example = all.name(*first);
      skipped.count += static_cast<Index>(std::erase_if(rows, lacks_label));
    } else if (options.needs_labels) {
      const bool is_one_hot = all.task == Task::classify && table.outline.columns.label.size() > 1;
      fail_data(in_file(all.origin, table.lines[*first]), "{} is missing.",
                all.task == Task::classify ? "the label" : "every target",
                Remedy("Fill it in, or add --skip-unlabelled to leave out such rows.{}",
                       is_one_hot ? " If an image may have no label, add --task multilabel." : ""));
    } else {
      unlabelled = true;
    }
  }
  TreeImages images = subset_of(table.rows, std::move(rows));
  if (unlabelled) mark_unlabelled(images.set);
  return images;
}

}  // namespace residua
