#include "data/layout/class_folders.h"

#include <algorithm>

#include "base/text.h"
#include "data/classes.h"
#include "data/layout/folder_doubts.h"
#include "data/layout/masks.h"
#include "data/layout/names.h"

namespace residua {
namespace {

FileIds images_below(const FileTree& tree, Index folder) {
  return tree.files_of_kind(FileKind::image, tree.folder(folder).files);
}

TreeImages read_split(const SharedTree& tree, const SplitFolder& split, FileIds* masks) {
  const std::string origin = tree->folder_path(split.folder).string();
  if (split.classes.empty()) {
    TreeImages images = images_of(tree, images_below(*tree, split.folder), origin);
    mark_unlabelled(images.set);
    return images;
  }
  FileIds files;
  std::vector<std::int32_t> labels;
  Vocabulary names;
  for (const auto& [name, folder] : split.classes) {
    FileIds own = images_below(*tree, folder);
    if (masks != nullptr) separate_masks(*tree, folder, own, *masks);
    files.insert(files.end(), own.begin(), own.end());
    labels.resize(files.size(), names.number_of(name));
  }
  TreeImages images = images_of(tree, std::move(files), origin);
  images.set.format = "class folders";
  images.set.labels = std::move(labels);
  images.set.classes = names.texts.strings();
  for (const Index child : tree->children(split.folder)) {
    if (tree->folder(child).images == 0)
      images.set.empty_folders.push_back(class_name_of(tree->folder_name(child)));
  }
  return images;
}

void explain_unused_folders(const FileTree& tree, FolderReading& reading) {
  for (const Index folder : reading.roles.auxiliary_folders) {
    reading.exclusions.push_back({"in a folder that holds no class", images_below(tree, folder)});
    reading.warnings.push_back(
        fmt::format("{}: is left out. Add --labels-from folders if it is a class.",
                    tree.folder_path(folder).string()));
  }
  const ImageSet& set = *reading.leading_set();
  if (set.empty_folders.empty()) return;
  const bool one = set.empty_folders.size() == 1;
  reading.warnings.push_back(fmt::format("{}: {} {} no images, and {}.", set.origin,
                                         some_of(set.empty_folders), one ? "holds" : "hold",
                                         one ? "is not a class" : "are not classes"));
}

FileIds images_of_split(const FileTree& tree, const SplitFolder& split, Index home) {
  // Splits that lie within the classes all have the same folder.
  if (split.folder != home || split.classes.empty() ||
      tree.folder(split.classes.front().folder).parent == home)
    return images_below(tree, split.folder);
  FileIds files;
  for (const ClassFolder& entry : split.classes)
    std::ranges::copy(images_below(tree, entry.folder), std::back_inserter(files));
  return files;
}

/// Returns cat for cat.17.jpg and for cat17.jpg, s1 for s1_17.jpg, and nothing for 17.jpg.
std::string label_in_name(std::string_view name) {
  constexpr std::string_view numbering = "0123456789 ._-()";
  const std::string_view stem = name.substr(0, name.rfind('.'));
  const std::size_t end = stem.find_last_not_of(numbering) + 1;
  if (end == stem.size()) return "";
  const std::size_t separator = stem.find_first_of(" ._-(", end);
  return std::string(stem.substr(0, separator < stem.size() ? separator : end));
}

}  // namespace

FolderReading read_class_folders(const SharedTree& tree, const LayoutOptions& options) {
  FolderReading reading;
  if (tree->folder(0).images == 0) return reading;
  const bool take_all = options.labels_from == LabelSource::folders;
  reading.roles = find_folder_roles(*tree, take_all);
  FileIds masks;
  for (const auto& [kind, split] : reading.roles.splits)
    reading.splits.emplace(kind, read_split(tree, split, take_all ? nullptr : &masks));
  if (!masks.empty()) {
    reading.warnings.push_back(fmt::format(
        "{} files, such as {}, are left out as the masks of other images. Add --labels-from "
        "folders to use them.",
        format_count(std::ssize(masks)), tree->path(masks.front())));
    reading.exclusions.push_back({"masks of other images", std::move(masks)});
  }
  explain_unused_folders(*tree, reading);
  if (!take_all)
    reading.doubt =
        data_problem_from([&] { check_folder_roles(*tree, reading.roles, reading.warnings); });
  return reading;
}

Reading read_labels_in_paths(const SharedTree& tree, const FolderRoles& roles, LabelSource source) {
  const bool by_name = source == LabelSource::names;
  Reading reading{.other_images = "outside the splits"};
  Exclusion nameless{by_name ? "no label in the name" : "outside the class folders", {}};
  for (const auto& [kind, split] : roles.splits) {
    const std::string origin = tree->folder_path(split.folder).string();
    FileIds files;
    std::vector<std::int32_t> labels;
    Vocabulary names;
    FileIds others;
    for (const std::int32_t file : images_of_split(*tree, split, roles.home)) {
      const Index folder = tree->folder_of(file);
      const std::string_view of_folder = folder == split.folder ? "" : tree->folder_name(folder);
      const std::string label = by_name ? label_in_name(tree->name(file)) : std::string(of_folder);
      (label.empty() ? others : files).push_back(file);
      if (!label.empty()) labels.push_back(names.number_of(label));
    }
    if (files.empty()) {
      reading.splits.emplace(kind, read_split(tree, {split.folder}, nullptr));
      continue;
    }
    nameless.files.insert(nameless.files.end(), others.begin(), others.end());
    ImageSet& set =
        reading.splits.emplace(kind, images_of(tree, std::move(files), origin)).first->second.set;
    set.format = by_name ? "file names" : "class folders";
    set.labels = std::move(labels);
    name_classes(set, names.texts.strings());
  }
  reading.exclusions.push_back(std::move(nameless));
  return reading;
}

}  // namespace residua
