#include "data/layout/table_choice.h"

#include <algorithm>

#include "base/text.h"
#include "data/classes.h"
#include "data/layout/names.h"
#include "data/layout/table_comparison.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

const fs::path& path_of(const TablePart& part) { return part.table->outline.file.path; }

bool is_meant_to_label(const TablePart& part) {
  return part.table->outline.columns.labels == TableColumns::Labels::declared ||
         part.split_is_stated ||
         has_word(path_of(part).filename().string(),
                  {"label", "labels", "classes", "truth", "groundtruth", "gt", "annotations",
                   "solution"});
}

/// Tells a data set's own train.csv, labels.csv or test_list.txt from notes such as val_errors.csv.
bool has_plain_name(const TablePart& part) {
  const fs::path& path = (part.list != nullptr ? part.list : part.table)->outline.file.path;
  return std::ranges::all_of(words_in(path.stem().string()), [](const std::string& word) {
    return split_in_name(word) || names_storage(word) ||
           is_named(word, {"list", "labels", "split", "files", "metadata"});
  });
}

/// When several tables could label one split, the one of the greatest rank is read. The members are
/// compared in order, and true beats false.
struct PartRank {
  bool does_not_count_up;
  bool split_is_stated;
  bool shares_a_class;
  bool is_meant_to_label;
  /// trainval.txt often lies beside train.txt.
  bool is_not_trainval;
  bool is_not_plain_text;

  auto operator<=>(const PartRank&) const = default;
};

bool shares_a_class(const TablePart& part, const ImageSet& other) {
  const ImageSet& set = part.table->rows.set;
  const std::set<std::string_view> known(other.classes.begin(), other.classes.end());
  if (set.task != Task::classify)
    return std::ranges::any_of(set.classes,
                               [&](const std::string& name) { return known.contains(name); });
  return std::ranges::any_of(part.rows, [&](std::uint32_t row) {
    return set.labels[row] != no_label && known.contains(set.classes[set.labels[row]]);
  });
}

class TableChoice {
 public:
  TableChoice(const FileTree& tree, FoundTables found, FolderReading folders,
              const LayoutOptions& options)
      : tree_(tree),
        found_(std::move(found)),
        folders_(std::move(folders)),
        options_(options),
        trusts_folders_(folders_.is_convincing()),
        by_folders_(tree) {
    for (const auto& [kind, images] : folders_.splits) {
      if (trusts_folders_ && !images.set.unlabelled) by_folders_.add(images, kind);
    }
    label_lists_from_tables(tree, found_);
    label_lists_from_folders(by_folders_, found_);
  }

  Reading choose() {
    const auto doubt = data_problem_from([&] {
      drop_tables_about_other_things();
      for (const SplitKind kind : {SplitKind::train, SplitKind::validation, SplitKind::test})
        choose_for(kind);
      if (used_.empty()) check_unread_tables();
      if (!used_.empty() && options_.task != Task::classify) check_unread_targets();
    });
    if (doubt) folders_.doubt = doubt;
    if (doubt || used_.empty()) {
      remark_on_unused_tables(folders_);
      return std::move(folders_);
    }
    return finished();
  }

 private:
  [[nodiscard]] const TreeImages* folder_split(SplitKind kind) const {
    const auto found = folders_.splits.find(kind);
    return found == folders_.splits.end() ? nullptr : &found->second;
  }

  [[nodiscard]] bool repeats_folders(const TablePart& part) const {
    const Comparison found = compare(part, by_folders_);
    return found.shared + found.missing == std::ssize(part.rows) && found.moved == 0 &&
           !found.conflict;
  }

  /// A table that gives the images of class folders other labels may be about something else, such
  /// as their photographers.
  void drop_tables_about_other_things() {
    if (options_.asks_for_table()) return;
    Index in_stated_splits = 0;
    for (const TablePart& part : found_.parts)
      in_stated_splits += part.split_is_stated ? compare(part, by_folders_).shared : 0;
    const bool splits_cover_most =
        2 * in_stated_splits >=
        std::ranges::count_if(by_folders_.labels, [](Index label) { return label != no_label; });
    std::erase_if(found_.parts, [&](const TablePart& part) {
      const Comparison found = compare(part, by_folders_);
      if (!found.conflict && found.moved == 0) return false;
      if (part.split_is_stated && part.table->splits.empty() && !splits_cover_most &&
          !has_plain_name(part))
        return true;
      if (!found.conflict) return false;
      const TreeImages* split = folder_split(part.kind);
      const bool covers_most = split == nullptr || 2 * found.shared >= split->set.size() ||
                               (part.split_is_stated && splits_cover_most);
      if (part.counts_up || classes_in_use(part.table->rows.set).size() < 2 ||
          (!covers_most && !has_plain_name(part)))
        return true;
      if (is_meant_to_label(part) && covers_most) return false;
      fail_data(in_file(tree_.root()),
                "{} and the class folders label the images differently, as with {}.",
                path_of(part).string(), part.table->rows.set.name(*found.conflict),
                Remedy("Give --data {} to follow the table, or add --labels-from folders.",
                       shell_word(path_of(part).string())));
    });
  }

  /// Tells whether the labels of a part can be those of the split that has been chosen first.
  [[nodiscard]] bool fits_leading_split(const TablePart& part) const {
    const ImageSet* leading = reading_.leading_set();
    if (leading == nullptr || leading->unlabelled || shares_a_class(part, *leading)) return true;
    const ImageSet& set = part.table->rows.set;
    // Other targets in a validation split are an error when they are matched, and are not dropped.
    if (set.task != Task::classify)
      return part.kind != SplitKind::test ||
             part.table->outline.columns.labels == TableColumns::Labels::declared;
    return set.numbering && !part.counts_up && set.classes.size() <= leading->classes.size() + 1;
  }

  [[nodiscard]] const TablePart* best_part(SplitKind kind) const {
    const auto rank = [&](const TablePart* part) {
      const std::string name = path_of(*part).filename().string();
      return PartRank{
          !part->counts_up,
          part->split_is_stated,
          reading_.leading_set() != nullptr && shares_a_class(*part, *reading_.leading_set()),
          is_meant_to_label(*part),
          kind != SplitKind::train || !has_word(name, {"val", "trainval"}),
          !name.ends_with(".txt")};
    };
    std::vector<const TablePart*> parts;
    for (const TablePart& part : found_.parts) {
      if (part.kind == kind && part.has_labels() && fits_leading_split(part))
        parts.push_back(&part);
    }
    if (parts.empty()) return nullptr;
    std::ranges::stable_sort(parts, std::greater(), rank);
    std::erase_if(parts, [best = rank(parts.front()), &rank](const TablePart* part) {
      return rank(part) != best;
    });
    if (trusts_folders_ && !needs_table(*parts.front()) &&
        std::ranges::all_of(parts, [&](const TablePart* part) { return repeats_folders(*part); }))
      return parts.front();
    for (const TablePart* rival : std::span(parts).subspan(1))
      refuse_if_different(*parts.front(), *rival);
    return parts.front();
  }

  void refuse_if_different(const TablePart& first, const TablePart& second) const {
    FileLabels labels(tree_);
    labels.add(subset_of(first.table->rows, first.rows), first.kind);
    const Comparison found = compare(second, labels);
    if (first.rows.size() == second.rows.size() && found.shared == std::ssize(second.rows) &&
        !found.conflict && have_same_targets(first, second))
      return;
    const std::string one = (first.list != nullptr ? first.list : first.table)->rows.set.origin;
    fail_data(in_file(tree_.root()), "holds several lists, such as {} and {}.", one,
              (second.list != nullptr ? second.list : second.table)->rows.set.origin,
              Remedy("Name them, as in --data {} --val-data PATH{}.", shell_word(one),
                     trusts_folders_ ? ", or add --labels-from folders" : ""));
  }

  /// Tells whether a table must be read even where it repeats the folders.
  [[nodiscard]] bool needs_table(const TablePart& part) const {
    if (options_.asks_for_table()) return true;
    if (part.kind != SplitKind::train) return !used_.empty();
    // A table of whole paths that lies above the folder of the classes is how the set is meant to
    // be read, and gives the order of its images.
    const TableOutline& outline = part.table->outline;
    if (folders_.roles.home != 0 && outline.has_labels() &&
        outline.route.kind == CellRoute::Kind::path &&
        path_of(part).parent_path() / "" == tree_.root() / "" &&
        (part.split_is_stated || path_of(part).extension() != ".txt"))
      return true;
    return std::ranges::any_of(found_.parts, [&](const TablePart& other) {
      if (other.kind == SplitKind::train || !other.has_labels() || other.counts_up ||
          repeats_folders(other))
        return false;
      return compare(other, by_folders_).moved > 0 ||
             (std::ssize(part.rows) >= folders_.leading_set()->size() &&
              shares_a_class(other, part.table->rows.set) &&
              !shares_a_class(other, *folders_.leading_set()));
    });
  }

  void choose_for(SplitKind kind) {
    const TreeImages* own = folder_split(kind);
    const TablePart* part = best_part(kind);
    if (part != nullptr && (own == nullptr || own->set.unlabelled || !repeats_folders(*part) ||
                            !trusts_folders_ || needs_table(*part))) {
      take_part(*part);
      return;
    }
    const auto unlabelled = std::ranges::find_if(found_.parts, [&](const TablePart& other) {
      return other.kind == kind && kind == SplitKind::test && !other.has_labels() &&
             !other.table->fault;
    });
    if (own != nullptr && !own->set.unlabelled && (!folders_.doubt || used_.empty())) {
      reading_.splits.emplace(kind, *own);
    } else if (unlabelled != found_.parts.end() || own != nullptr) {
      TreeImages images = unlabelled != found_.parts.end()
                              ? subset_of(unlabelled->table->rows, unlabelled->rows)
                              : *own;
      mark_unlabelled(images.set);
      reading_.splits.emplace(kind, std::move(images));
    }
  }

  void take_part(const TablePart& part) {
    LeftOut skipped;
    TreeImages images = take_rows(*part.table, part.rows, part.kind, options_, skipped);
    if (part.list != nullptr)
      images.set.remarks.push_back("rows chosen by " + part.list->rows.set.origin);
    if (const auto conflict = compare(part, by_folders_).conflict) {
      reading_.warnings.push_back(
          fmt::format("{}: its labels are used, and differ from the class folders, as with {}. Add "
                      "--labels-from folders to follow those.",
                      images.set.origin, part.table->rows.set.name(*conflict)));
    }
    reading_.splits.emplace(part.kind, std::move(images));
    used_.push_back(&part);
  }

  /// Raises an unread table's error if the class folders cannot stand in for that table.
  void check_unread_tables() {
    for (const UnreadTable& table : found_.unread) {
      const bool is_joined = table.numbers_the_images && folders_.roles.home != 0;
      const bool has_no_classes = !trusts_folders_ && (table.leads_to_files || !folders_.doubt);
      if (is_joined || has_no_classes || options_.asks_for_table()) {
        Problem problem = table.problem;
        if (table.leads_to_files && !table.numbers_the_images)
          problem.remedy = Remedy("{} To read this table alone, give --data {}.",
                                  problem.remedy.text(), shell_word(problem.subject.file));
        raise_problem(problem);
      }
      if (table.leads_to_files) {
        folders_.warnings.push_back(
            fmt::format("the class folders are read, and not {}", table.problem.message()));
      }
    }
  }

  /// Raises the error of a table without which a split has no targets, and warns of one that might
  /// have been meant in the place of those that are read.
  void check_unread_targets() {
    for (const UnreadTable& table : found_.unread) {
      if (!table.leads_to_files) continue;
      const fs::path path = fs::path(table.problem.subject.file).lexically_relative(tree_.root());
      const SplitKind kind =
          split_in_name(path.filename().string())
              .value_or(split_in_path(path.parent_path().string()).value_or(SplitKind::train));
      const bool is_labelled =
          std::ranges::any_of(used_, [&](const TablePart* part) { return part->kind == kind; });
      if (!is_labelled && kind != SplitKind::test && options_.needs_labels)
        raise_problem(table.problem);
      if (!is_labelled || (!options_.columns.label && options_.earlier_classes.empty()))
        reading_.warnings.push_back("passing over " + table.problem.message());
    }
  }

  void remark_on_unused_tables(Reading& reading) const {
    std::vector<std::string> unused;
    for (const LabelTable& table : found_.tables) {
      const auto is_from_it = [&](const auto& split) {
        return split.second.set.origin == table.rows.set.origin;
      };
      const auto chose_rows = [&](const TablePart* part) { return part->list == &table; };
      if (std::ranges::none_of(reading.splits, is_from_it) &&
          std::ranges::none_of(used_, chose_rows))
        unused.push_back(table.rows.set.origin);
    }
    if (!unused.empty()) reading.remarks.push_back("tables that are not used: " + some_of(unused));
  }

  /// A training split that nothing names as such is what the other splits leave.
  void remove_other_splits_from_training() {
    const auto train = reading_.splits.find(SplitKind::train);
    const TablePart& first = *used_.front();
    if (train == reading_.splits.end() || (first.kind == SplitKind::train && first.split_is_stated))
      return;
    std::vector<bool> taken(tree_.file_count());
    for (const auto& [kind, images] : reading_.splits) {
      for (const Index file : images.files) {
        if (kind != SplitKind::train && file != no_file) taken[file] = true;
      }
    }
    std::vector<std::uint32_t> rest;
    const FileIds& files = train->second.files;
    for (std::uint32_t i = 0; i < files.size(); ++i) {
      if (files[i] == no_file || !taken[files[i]]) rest.push_back(i);
    }
    if (rest.empty()) {
      reading_.splits.erase(train);
    } else if (rest.size() < files.size()) {
      train->second = subset_of(train->second, std::move(rest));
    }
  }

  Reading finished() {
    remove_other_splits_from_training();
    const bool leads = reading_.splits.begin()->first == used_.front()->kind;
    if (!leads) {
      reading_.doubt = folders_.doubt;
      reading_.exclusions = std::move(folders_.exclusions);
      reading_.warnings.insert(reading_.warnings.end(), folders_.warnings.begin(),
                               folders_.warnings.end());
    }
    reading_.other_images =
        leads ? "no labelled row in a table" : "outside the class folders, and in no table";
    remark_on_unused_tables(reading_);
    return std::move(reading_);
  }

  const FileTree& tree_;
  FoundTables found_;
  FolderReading folders_;
  const LayoutOptions& options_;
  bool trusts_folders_;
  FileLabels by_folders_;
  std::vector<const TablePart*> used_;
  Reading reading_;
};

}  // namespace

Reading weigh_tables(const FileTree& tree, FoundTables found, FolderReading folders,
                     const LayoutOptions& options) {
  if (found.parts.empty() && found.unread.empty()) return folders;
  return TableChoice(tree, std::move(found), std::move(folders), options).choose();
}

}  // namespace residua
