#include "data/layout/table_search.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "data/classes.h"
#include "data/layout/names.h"

namespace residua {
namespace {

using Labels = TableColumns::Labels;

/// Returns the tables nearest to the root, without those that cannot be the data set's own.
FileIds likely_tables(const FileTree& tree) {
  constexpr std::size_t most_tables = 256;
  // A folder with more has a text file for each image, as YOLO's labels do.
  constexpr std::size_t most_in_a_folder = 64;
  FileIds tables;
  for (Index folder = 0; folder < tree.folder_count(); ++folder) {
    FileIds own = tree.files_of_kind(FileKind::table, tree.folder(folder).own_files);
    if (own.size() > most_in_a_folder)
      std::erase_if(own, [&](Index file) {
        return tree.name(file).ends_with(".txt") && !split_in_name(tree.name(file));
      });
    if (own.size() <= most_in_a_folder) tables.insert(tables.end(), own.begin(), own.end());
  }
  std::erase_if(tables, [&](Index file) {
    return has_word(tree.name(file),
                    {"submission", "submissions", "predictions", "preds", "results", "license",
                     "licence", "readme", "credits", "attribution", "requirements"});
  });
  std::ranges::stable_sort(tables, {},
                           [&](Index file) { return tree.depth(tree.folder_of(file)); });
  tables.resize(std::min(tables.size(), most_tables));
  return tables;
}

bool is_of_predictions(const TableOutline& outline) {
  const Cells& header = outline.head.header;
  return header.size() >= 4 && header[2] == "index" && header[3] == "probability";
}

bool names_images_by_extension(const TableOutline& outline) {
  return looks_like_image(outline.some_paths[0]);
}

/// Tells a table of images from a log, or a file of boxes, whose numbers happen to be images'
/// names.
bool is_about_images(const TableOutline& outline, ImageFinder& finder) {
  const TableHead& head = outline.head;

  if (names_images_by_extension(outline)) return true;
  if (2 * outline.route.found < outline.some_paths.size()) return false;
  if (!parse_real(outline.some_paths[0])) return true;
  if (head.header.empty()) return !finder.has_image_named(outline.file.path.stem().string());
  const std::string& heading = head.header[outline.columns.path];
  return path_column_in({heading}) || has_word(heading, {"id", "image", "img", "file", "name"}) ||
         label_column_in(head.header) ||
         has_word(outline.file.path.filename().string(), {"labels"});
}

/// Tells whether presumed labels are rather captions, checksums or measurements.
bool cannot_be_classes(const TableOutline& outline) {
  std::set<std::string_view> distinct;
  constexpr double largest_usual_class = 100;
  Index measurements = 0;
  for (const TableRow& row : outline.head.rows) {
    const std::string_view cell = cell_of(row, outline.columns.label.front());
    distinct.insert(cell);
    const double number = parse_real(cell).value_or(0);
    measurements += number != std::floor(number) || number > largest_usual_class ? 1 : 0;
  }
  const Index rows = std::ssize(outline.head.rows);
  return 2 * measurements > rows || (rows > 3 && std::ssize(distinct) == rows);
}

class TableSearch {
 public:
  TableSearch(const SharedTree& tree, const FolderReading& folders, const LayoutOptions& options)
      : tree_(tree), folders_(folders), options_(options), finder_(tree, options.image_folder, [&] {
          return options.image_folder ? list_tree(*options.image_folder, options.notices) : tree;
        }) {
    if (folders.is_convincing())
      known_classes_.insert(folders.leading_set()->classes.begin(),
                            folders.leading_set()->classes.end());
  }

  FoundTables run() {
    FileIds tables = likely_tables(*tree_);
    if (options_.task != Task::classify)
      std::ranges::stable_partition(tables, [&](Index file) { return is_for_training(file); });
    for (const Index file : tables) {
      std::optional<TableOutline> outline;
      const auto problem = data_problem_from([&] {
        outline = outline_table(table_in(tree_, file), finder_, options_.columns, known_classes_,
                                wanted_of(file));
      });
      // What predict wrote beside some images must not become their labels.
      if (outline && is_of_predictions(*outline) && tree_->folder(0).images > 0) continue;
      if (outline && is_about_images(*outline, finder_)) {
        consider(file, std::move(*outline));
      } else if (problem && is_meant_as_table(file)) {
        found_.unread.push_back({*problem});
      }
    }
    return std::move(found_);
  }

 private:
  [[nodiscard]] bool is_for_training(Index file) const {
    const std::optional<SplitKind> named = split_in_name(tree_->name(file));
    return (named ? named : split_in_path(tree_->listing().folder_paths[tree_->folder_of(file)])) ==
           SplitKind::train;
  }

  /// The training split's table, which has been read first, names the targets of the other splits.
  [[nodiscard]] WantedTargets wanted_of(Index file) const {
    if (options_.task == Task::classify) return {};
    if (!options_.earlier_classes.empty() || is_for_training(file))
      return {options_.task, options_.earlier_classes};
    return {options_.task, training_targets_.size() == 1 ? *training_targets_.begin()
                                                         : std::vector<std::string>()};
  }

  [[nodiscard]] bool is_meant_as_table(Index file) const {
    const std::string_view name = tree_->name(file);
    return split_in_name(name) || has_word(name, {"labels", "metadata"}) ||
           (tree_->folder_of(file) == 0 && !name.ends_with(".txt"));
  }

  void consider(Index file, TableOutline outline) {
    if (2 * outline.route.found < outline.some_paths.size() &&
        (outline.route.found == 0 || folders_.is_convincing())) {
      found_.unread.push_back(
          {data_problem_from([&] {
             fail_data(in_file(outline.file.path), "names images that are not there, such as {}.",
                       outline.some_paths[0], Remedy("Say where they are with --image-folder."));
           }).value()});
      return;
    }
    const Labels labels = outline.columns.labels;
    const bool counts_up =
        labels == Labels::presumed && numbers_the_rows(outline.head, outline.columns.label.front());
    const std::optional<SplitKind> named = split_in_name(tree_->name(file));
    // Reading a million rows that only count would take longer than all else.
    const bool is_useless =
        counts_up ? outline.head.rows.size() >= table_head_rows / 2
                  : labels == Labels::presumed && !named && cannot_be_classes(outline);
    if (is_useless && folders_.is_convincing()) return;
    if (outline.no_labels && labels != Labels::absent && named != SplitKind::test)
      found_.unread.push_back({.problem = *outline.no_labels,
                               .leads_to_files = true,
                               .numbers_the_images = labels == Labels::row_numbers});
    if (outline.no_labels && !named && !outline.columns.split) return;
    const auto problem = data_problem_from(
        [&] { found_.tables.push_back(read_label_table(std::move(outline), finder_)); });
    if (problem) {
      found_.unread.push_back({.problem = *problem, .leads_to_files = true});
    } else {
      const ImageSet& set = found_.tables.back().rows.set;
      if (set.task != Task::classify && is_for_training(file))
        training_targets_.insert(set.classes);
      add_parts(found_.tables.back(), named,
                split_in_path(tree_->listing().folder_paths[tree_->folder_of(file)]), counts_up);
    }
  }

  [[nodiscard]] std::optional<SplitKind> split_of_file(Index file) const {
    const auto& named = folders_.roles.named_splits;
    const auto next = std::ranges::upper_bound(
        named, file, {}, [&](const auto& entry) { return tree_->folder(entry.first).files.end; });
    if (next == named.end() || file < tree_->folder(next->first).files.begin) return std::nullopt;
    return next->second;
  }

  void add_parts(const LabelTable& table, std::optional<SplitKind> named,
                 std::optional<SplitKind> of_folder, bool counts_up) {
    std::map<SplitKind, std::vector<std::uint32_t>> rows;
    for (std::uint32_t row = 0; row < table.lines.size(); ++row) {
      std::optional<SplitKind> kind = table.splits.empty() ? named : table.splits[row];
      if (!kind) kind = split_of_file(table.rows.files[row]);
      rows[kind.value_or(of_folder.value_or(SplitKind::train))].push_back(row);
    }
    for (auto& [kind, own] : rows)
      found_.parts.push_back(
          {&table, kind, named || !table.splits.empty(), std::move(own), counts_up});
  }

  const SharedTree& tree_;
  const FolderReading& folders_;
  const LayoutOptions& options_;
  ImageFinder finder_;
  std::set<std::string, std::less<>> known_classes_;
  std::set<std::vector<std::string>> training_targets_;
  FoundTables found_;
};

}  // namespace

bool TablePart::has_labels() const {
  const ImageSet& set = table->rows.set;
  const auto all_are = [&](Index label) {
    return std::ranges::all_of(rows, [&](std::uint32_t row) { return set.labels[row] == label; });
  };
  if (set.task != Task::classify)
    return !all_are(no_label) && (kind != SplitKind::test || !are_placeholder_targets(set, rows));
  // Competitions fill the label column of their test table with a placeholder.
  const Index first = set.labels[rows.front()];
  const bool placeholders =
      kind == SplitKind::test && first != no_label && all_are(first) &&
      (set.classes[first] == "-1" || (set.classes[first] == "0" && rows.size() >= 3));
  return !all_are(no_label) && !placeholders;
}

FoundTables find_tables(const SharedTree& tree, const FolderReading& folders,
                        const LayoutOptions& options) {
  return TableSearch(tree, folders, options).run();
}

}  // namespace residua
