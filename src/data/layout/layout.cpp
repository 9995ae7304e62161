#include "data/layout/layout.h"

#include <algorithm>

#include "base/text.h"
#include "data/classes.h"
#include "data/layout/accounting.h"
#include "data/layout/array_pairs.h"
#include "data/layout/containers.h"
#include "data/layout/names.h"
#include "data/layout/table_choice.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

Part part_of(TreeImages images) {
  const bool labelled = !images.set.unlabelled;
  const Task task = images.set.task;
  return {[set = std::move(images.set)] { return set; }, std::move(images.files), labelled, task};
}

/// Refuses a large file that is no table of images by its start alone, before it takes memory.
void refuse_other_table(const TableOutline& outline) {
  const bool is_large = InputFile(outline.file.path).size() > Index{4 * table_head_bytes};
  if (is_large && outline.route.found == 0 &&
      std::ranges::none_of(outline.some_paths.strings(), looks_like_image)) {
    fail_data(
        in_file(outline.file.path), "its first rows name no image file.",
        Remedy("Give a list of paths and labels, or check --path-column and --image-folder."));
  }
}

Layout table_layout(TableFile file, const SharedTree& around, const LayoutOptions& options) {
  fs::path folder = options.image_folder.value_or(file.path.parent_path());
  // The images of meta/train.txt lie beside meta.
  if (!options.image_folder &&
      is_named(folder.filename().string(),
               {"meta", "metadata", "labels", "lists", "splits", "annotations"}))
    folder = folder.parent_path();
  const bool in_archive = options.image_folder && archive_on(folder);
  ImageFinder finder(in_archive ? list_tree(folder, options.notices) : around, options.image_folder,
                     [&] { return list_tree(folder, options.notices); });
  TableOutline outline = outline_table(std::move(file), finder, options.columns, {},
                                       {options.task, options.earlier_classes});
  if (!around) refuse_other_table(outline);
  const bool has_paths_alone = outline.columns.labels == TableColumns::Labels::absent;
  if (outline.no_labels && !has_paths_alone && (options.needs_labels || options.columns.label))
    raise_problem(*outline.no_labels);
  LabelTable table = read_label_table(std::move(outline), finder);
  if (has_paths_alone && options.task == Task::classify) label_by_folders(table.rows.set);
  std::map<SplitKind, std::vector<std::uint32_t>> rows;
  for (std::uint32_t row = 0; row < table.lines.size(); ++row)
    rows[table.splits.empty() ? SplitKind::train : table.splits[row]].push_back(row);
  Layout layout{.parts = {}, .no_labels = table.outline.no_labels};
  LeftOut skipped{"no label in the table"};
  for (auto& [kind, own] : rows)
    layout.parts[kind] = part_of(take_rows(table, std::move(own), kind, options, skipped));
  if (skipped.count > 0) layout.left_out.push_back(skipped);
  return layout;
}

/// Tells whether a reading has the classes of the run that is being resumed.
bool continues_earlier_run(const Reading& reading, const LayoutOptions& options) {
  const ImageSet* set = reading.leading_set();
  if (set == nullptr || set->unlabelled) return false;
  std::set<std::string_view> others(options.earlier_classes.begin(), options.earlier_classes.end());
  for (const std::string& name : set->empty_folders) others.erase(name);
  return std::ranges::equal(others,
                            std::set<std::string_view>(set->classes.begin(), set->classes.end()));
}

/// Only tables give targets, so the folders say no more than which split an image is in.
Reading read_target_tables(const SharedTree& tree, const FolderReading& classes,
                           const LayoutOptions& options) {
  FolderReading folders{{classes.splits}, classes.roles};
  for (auto& [kind, images] : folders.splits) mark_unlabelled(images.set);
  FoundTables tables = find_tables(tree, folders, options);
  Reading reading = weigh_tables(*tree, std::move(tables), std::move(folders), options);
  const bool has_targets = std::ranges::any_of(
      reading.splits, [](const auto& split) { return !split.second.set.unlabelled; });
  if (has_targets || tree->folder(0).images == 0) return reading;
  if (!options.needs_labels && classes.is_convincing() && !options.asks_for_table()) return classes;
  if (reading.doubt) return reading;
  reading.doubt = data_problem_from([&] {
    fail_data(in_file(tree->root()), "has no table of {} targets for its images{}.",
              name_of(options.task),
              classes.is_convincing() ? ", and class folders give only classes" : "",
              Remedy("Give a table with a row for each image: its path, and its targets."));
  });
  return reading;
}

Reading read_image_files(const SharedTree& tree, const LayoutOptions& options) {
  FolderReading folders = read_class_folders(tree, options);
  if (options.labels_from == LabelSource::folders) return folders;
  if (options.labels_from != LabelSource::automatic)
    return read_labels_in_paths(tree, folders.roles, options.labels_from);
  if (options.task != Task::classify) return read_target_tables(tree, folders, options);
  FoundTables tables = find_tables(tree, folders, options);
  Reading reading = weigh_tables(*tree, std::move(tables), std::move(folders), options);
  if (options.earlier_classes.empty() ||
      (!reading.doubt && continues_earlier_run(reading, options)))
    return reading;
  // An earlier release took every folder as a class.
  FolderReading all = read_class_folders(tree, {.labels_from = LabelSource::folders});
  if (continues_earlier_run(all, options)) return all;
  return reading;
}

class TreeReader {
 public:
  TreeReader(SharedTree tree, const LayoutOptions& options)
      : tree_(std::move(tree)), options_(options), reading_(read_image_files(tree_, options)) {}

  Layout read() {
    if (options_.labels_from == LabelSource::automatic) choose_containers();
    if (containers_.empty() && !reading_.is_convincing() && images_may_be_in_archives()) {
      tree_ = with_archives_opened(*tree_, options_.notices);
      reading_ = read_image_files(tree_, options_);
    }
    const bool add_to_files =
        reading_.is_convincing() && std::ranges::none_of(containers_, [&](const auto& part) {
          return reading_.splits.contains(part.first);
        });
    if (!containers_.empty() && !add_to_files) return layout_of_containers();
    Layout layout = layout_of_files();
    layout.parts.merge(containers_);
    return layout;
  }

 private:
  [[nodiscard]] bool images_may_be_in_archives() const {
    constexpr Index most_stray_images = 100;
    return !tree_->has_archives() && tree_->folder(0).images < most_stray_images &&
           !(tree_->files_of_kind(FileKind::zip).empty() &&
             tree_->files_of_kind(FileKind::tar).empty());
  }

  /// Tells whether containers should be read although there are image files. Convincing class
  /// folders win, because shards beside them are often packed from them.
  [[nodiscard]] bool could_be_read(const ContainerGroup& group) const {
    using enum ContainerFormat;
    if (!reading_.is_convincing() || (group.format == idx && group.home == 0) ||
        (group.format == cifar && tree_->depth(group.home) <= 1))
      return true;
    // One split may be in folders, and another in shards.
    return group.format != arrays && std::ranges::all_of(group.files, [&](Index file) {
             const auto kind = split_in_path(tree_->listing().folder_paths[tree_->folder_of(file)]);
             return kind && !reading_.splits.contains(*kind);
           });
  }

  void choose_containers() {
    const ContainerGroup* chosen = nullptr;
    const std::vector<ContainerGroup> groups = find_containers(*tree_);
    for (const ContainerGroup& group : groups) {
      const bool is_rival =
          chosen == nullptr ||
          (group.home != chosen->home && tree_->depth(group.home) == tree_->depth(chosen->home));
      Parts parts =
          is_rival && could_be_read(group) ? read_containers(*tree_, group, options_) : Parts();
      if (parts.empty()) continue;
      if (chosen != nullptr) {
        const std::string first = tree_->folder_path(chosen->home).string();
        fail_data(in_file(tree_->root()), "holds several data sets, such as {} and {}.", first,
                  tree_->folder_path(group.home).string(),
                  Remedy("Name one of them, as in --data {}.", shell_word(first)));
      }
      chosen = &group;
      containers_ = std::move(parts);
      container_files_ = group.files;
      container_home_ = group.home;
    }
  }

  [[nodiscard]] Layout layout_of_files() {
    Layout layout;
    const ImageSet* leading = reading_.leading_set();
    const bool has_labels = leading != nullptr && !leading->unlabelled;
    if (!has_labels)
      layout.no_labels =
          reading_.doubt ? reading_.doubt : data_problem_from([&] { refuse_tree(*tree_); });
    layout.is_flat = !reading_.doubt && leading != nullptr && reading_.splits.size() == 1 &&
                     leading->origin == tree_->root().string();
    for (auto& [kind, images] : reading_.splits) layout.parts[kind] = part_of(std::move(images));
    check_all_was_listed(*tree_, layout.parts, options_.notices);
    if (reading_.doubt && (has_labels || layout.parts.empty())) raise_problem(*reading_.doubt);
    if (layout.parts.empty()) refuse_tree(*tree_);
    layout.remarks = std::move(reading_.remarks);
    layout = accounted(std::move(layout));
    if (!has_labels) return layout;
    for (const std::string& warning : reading_.warnings) options_.notices.warn(warning);
    const auto others = std::ranges::find(layout.left_out, reading_.other_images, &LeftOut::reason);
    if (others != layout.left_out.end() && 2 * others->count > tree_->folder(0).images) {
      options_.notices.warn(fmt::format("{}: most of its images are left out, such as {}: {}.",
                                        tree_->root().string(), others->example, others->reason));
    }
    return layout;
  }

  [[nodiscard]] Layout layout_of_containers() {
    Layout layout{std::move(containers_)};
    check_all_was_listed(*tree_, layout.parts, options_.notices);
    reading_ = {.other_images = "beside the data set's own files"};
    return accounted(std::move(layout));
  }

  [[nodiscard]] Layout accounted(Layout layout) const {
    layout.left_out = count_left_out(*tree_, layout.parts, reading_);
    std::vector<std::string> unread;
    for (const FileKind kind : {FileKind::records, FileKind::tar, FileKind::zip, FileKind::npz}) {
      for (const std::int32_t file : tree_->files_of_kind(kind)) {
        const bool is_read =
            std::ranges::binary_search(container_files_, file) ||
            (kind == FileKind::records && tree_->folder_of(file) == container_home_);
        if (!is_read) unread.push_back(tree_->path(file));
      }
    }
    if (!unread.empty())
      layout.remarks.push_back("archives that are not opened: " + some_of(unread));
    return layout;
  }

  SharedTree tree_;
  const LayoutOptions& options_;
  Reading reading_;
  Parts containers_;
  FileIds container_files_;
  Index container_home_ = -1;
};

Layout file_layout(const fs::path& file, const LayoutOptions& options) {
  const FileKind kind = kind_of_file(file.filename().string());
  if (kind == FileKind::table) return table_layout(table_on_disk(file), nullptr, options);
  if (kind == FileKind::foreign_container || kind == FileKind::foreign_image)
    refuse_format(file, file.string());
  if (Parts parts = read_named_containers({file}, options); !parts.empty())
    return {std::move(parts)};
  if (archive_on(file)) return TreeReader(list_tree(file, options.notices), options).read();
  fail_data(in_file(file), "not a data set.",
            Remedy("Give a folder, a zip, tar, TFRecord, NumPy or IDX file, or a .csv or .txt list "
                   "of paths and labels."));
}

}  // namespace

Layout find_layout(const fs::path& path, const LayoutOptions& options) {
  if (options.arrays != nullptr)
    return {{{SplitKind::train, part_of_arrays(*options.arrays, options)}}};
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored)) return file_layout(path, options);
  if (fs::exists(path, ignored))
    return TreeReader(list_tree(path, options.notices), options).read();
  if (const Paths shards = files_matching(path.string()); !shards.empty()) {
    if (Parts parts = read_named_containers(shards, options); !parts.empty())
      return {std::move(parts)};
    if (shards.size() == 1) return find_layout(shards.front(), options);
    fail_data(in_file(path), "matches files that are no shards, such as {}.",
              shards.front().string(), Remedy("Give their folder."));
  }
  if (const auto archive = archive_on(path);
      archive && kind_of_file(path.filename().string()) == FileKind::table) {
    const SharedTree tree = list_tree(*archive, options.notices);
    if (const Index file = tree->file_at(path.native()); file != no_file)
      return table_layout(table_in(tree, file), tree, options);
  }
  return TreeReader(list_tree(path, options.notices), options).read();
}

ImageSet read_unlabelled(const std::vector<fs::path>& paths, const Notices& notices) {
  std::vector<ImageSet> sets;
  for (const fs::path& path : paths) {
    if (std::error_code ignored;
        fs::exists(path, ignored) && !fs::is_directory(path, ignored) && !archive_on(path)) {
      ImageSet& one = sets.emplace_back(ImageSet{path.string(), "", {0}});
      one.file = one.name = [path](Index /*image*/) { return path.string(); };
      one.read = [path](Index /*image*/) {
        return read_file(path, max_image_file_bytes, ErrorKind::data);
      };
      continue;
    }
    const SharedTree tree = list_tree(path, notices);
    const TreeImages images = images_of(tree, tree->files_of_kind(FileKind::image), path.string());
    const Parts parts{{SplitKind::test, {{}, images.files}}};
    check_all_was_listed(*tree, parts, notices);
    if (images.files.empty() && !tree->files_of_kind(FileKind::foreign_image).empty())
      refuse_tree(*tree);
    if (images.files.empty())
      fail_data(in_file(path), "found no images.", Remedy("Check the path."));
    sets.push_back(images.set);
    sets.back().left_out = count_left_out(*tree, parts, {});
  }
  ImageSet all = concatenated(std::move(sets));
  if (paths.size() > 1) all.origin = "the given paths";
  mark_unlabelled(all);
  return all;
}

}  // namespace residua
