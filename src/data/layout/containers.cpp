#include "data/layout/containers.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "data/formats/cifar.h"
#include "data/formats/gzip.h"
#include "data/formats/idx.h"
#include "data/formats/tar.h"
#include "data/formats/tfds.h"
#include "data/formats/webdataset.h"
#include "data/layout/array_pairs.h"
#include "data/layout/names.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> own_names(const FileTree& tree, Index folder) {
  std::vector<std::string> names;
  const Range files = tree.folder(folder).own_files;
  for (Index file = files.begin; file < files.end; ++file) names.emplace_back(tree.name(file));
  return names;
}

/// Returns the outermost folder above a file that is named after a split, or else 0.
Index split_folder_of(const FileTree& tree, Index file) {
  Index found = 0;
  for (Index folder = tree.folder_of(file); folder != 0; folder = tree.folder(folder).parent) {
    if (split_in_path(tree.folder_name(folder), /*certain=*/true)) found = folder;
  }
  return found;
}

std::optional<ContainerFormat> format_of(const FileTree& tree, Index file) {
  const std::string_view name = tree.name(file);
  switch (tree.kind(file)) {
    case FileKind::idx_images:
      return ContainerFormat::idx;
    case FileKind::records:
      return ContainerFormat::records;
    case FileKind::tar:
      return name.starts_with("cifar-10") ? ContainerFormat::cifar : ContainerFormat::tars;
    case FileKind::npy:
    case FileKind::npz:
      return ContainerFormat::arrays;
    case FileKind::other:
      if (name == tfds_info_name) return ContainerFormat::tfds;
      if (name.starts_with("data_batch_") || name.starts_with("test_batch") ||
          is_named(name, {"train", "test", "train.bin", "test.bin"}))
        return ContainerFormat::cifar;
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

/// Tells a WebDataset's shard from an archive of class folders.
bool holds_samples(const fs::path& tar, const LayoutOptions& options) {
  const SharedTree members = list_tree(tar, options.notices);
  Index labels = 0;
  Index descriptions = 0;
  for (Index file = 0; file < members->file_count(); ++file) {
    const std::string_view name = members->name(file);
    const bool chosen = options.columns.label && name.ends_with("." + *options.columns.label);
    if (chosen || is_label_member(name)) ++(name.ends_with(".json") ? descriptions : labels);
  }
  const Index images = members->folder(0).images;
  Index folders = 0;
  for (Index folder = 0; folder < members->folder_count(); ++folder)
    folders += members->folder(folder).own_images > 0 ? 1 : 0;
  // Annotation tools leave a JSON file beside each image of a class folder.
  if (folders < 2 || options.columns.label) labels += descriptions;
  return members->file_count() == 0 || (labels > 0 && 2 * labels >= images);
}

ImageSet read_shards(const Paths& shards, bool are_tars, const LayoutOptions& options) {
  warn_of_missing_shards(shards, options.notices);
  if (are_tars) return read_webdataset(shards, options.columns.label, options.notices);
  return read_records(shards,
                      {.index_folder = options.index_folder, .label_key = options.columns.label},
                      options.notices);
}

using ShardsBySplit = std::map<std::optional<SplitKind>, Paths>;

Parts shard_parts(const ShardsBySplit& by_split, bool are_tars, const LayoutOptions& options) {
  Parts parts;
  for (const auto& [kind, shards] : by_split) {
    if (!kind && by_split.contains(SplitKind::train)) {
      options.notices.warn(
          fmt::format("{}: left out, because its name does not say which split it is.",
                      shards.front().string()));
    } else {
      parts[kind.value_or(SplitKind::train)] = {
          [paths = shards, are_tars, &options] { return read_shards(paths, are_tars, options); }};
    }
  }
  return parts;
}

Parts idx_parts(const fs::path& folder, const ShardsBySplit& by_split) {
  Parts parts;
  for (auto [kind, files] : by_split) {
    // A file and its gzipped twin are one, and so are the copies that some downloads have in
    // folders.
    std::ranges::stable_sort(files, {},
                             [](const fs::path& file) { return file.extension() == ".gz"; });
    const auto is_twin = [first =
                              words_in(files.front().filename().string())](const fs::path& file) {
      std::vector<std::string> words = words_in(file.filename().string());
      words.resize(first.size());
      return words == first;
    };
    if (!std::ranges::all_of(files, is_twin) || parts.contains(kind.value_or(SplitKind::train))) {
      fail_data(in_file(folder), "holds several IDX image files and it is unclear which to use.",
                Remedy("Name the files themselves with --data and --val-data."));
    }
    parts[kind.value_or(SplitKind::train)] = {[file = files.front()] { return read_idx(file); }};
  }
  return parts;
}

Parts cifar_parts(const std::optional<CifarFiles>& files) {
  Parts parts;
  for (const bool training : {true, false}) {
    if (files && has_cifar_split(*files, training))
      parts[training ? SplitKind::train : SplitKind::test] = {
          [all = *files, training] { return read_cifar(all, training); }};
  }
  return parts;
}

Parts tfds_parts(const fs::path& folder, const LayoutOptions& options) {
  const TfdsInfo info = read_tfds_info(folder);
  Parts parts;
  for (const TfdsSplit& split : info.splits) {
    const auto kind = info.splits.size() == 1 ? split_named(split.name).value_or(SplitKind::train)
                                              : split_named(split.name);
    if (kind) {
      parts[*kind] = {[=, &options] { return read_tfds(folder, info, split, options.notices); }};
    } else {
      options.notices.warn(
          fmt::format("{}: the split \"{}\" is left out. Give its shards as a pattern to use it.",
                      folder.string(), split.name));
    }
  }
  if (parts.empty()) {
    fail_data(in_file(folder), "has no split named train, validation or test.",
              Remedy("Give the shards of one as a pattern."));
  }
  return parts;
}

/// TFDS keeps a folder for each version of a data set, and its archives in downloads.
void keep_newest_tfds(const FileTree& tree, std::vector<ContainerGroup>& groups) {
  std::vector<ContainerGroup> prepared;
  std::ranges::copy_if(groups, std::back_inserter(prepared), [](const ContainerGroup& group) {
    return group.format == ContainerFormat::tfds;
  });
  const auto path = [&](const ContainerGroup& group) {
    return tree.folder_path(group.home).string();
  };
  std::erase_if(groups, [&](const ContainerGroup& group) {
    return std::ranges::any_of(prepared, [&](const ContainerGroup& other) {
      if (group.format != ContainerFormat::tfds)
        return group.home == other.home ||
               has_word(tree.listing().folder_paths[group.home], {"downloads"});
      return tree.folder(group.home).parent == tree.folder(other.home).parent && group.home != 0 &&
             strverscmp(path(group).c_str(), path(other).c_str()) < 0;
    });
  });
}

}  // namespace

std::vector<ContainerGroup> find_containers(const FileTree& tree) {
  std::map<std::tuple<Index, Index, ContainerFormat>, FileIds> grouped;
  for (std::int32_t file = 0; file < tree.file_count(); ++file) {
    const std::optional<ContainerFormat> format = format_of(tree, file);
    if (!format || tree.is_in_archive(file)) continue;
    Index home = tree.folder_of(file);
    // The datasets library writes a file of TFDS's name beside its Arrow files.
    if (format == ContainerFormat::tfds &&
        !tree.files_of_kind(FileKind::foreign_container, tree.folder(home).files).empty())
      continue;
    const Index split = format == ContainerFormat::tfds || format == ContainerFormat::cifar
                            ? 0
                            : split_folder_of(tree, file);
    if (split != 0) home = tree.folder(split).parent;
    grouped[{tree.depth(home), home, *format}].push_back(file);
  }
  std::vector<ContainerGroup> groups;
  groups.reserve(grouped.size());
  for (auto& [key, files] : grouped)
    groups.push_back({std::get<2>(key), std::get<1>(key), std::move(files)});
  keep_newest_tfds(tree, groups);
  return groups;
}

Parts read_containers(const FileTree& tree, const ContainerGroup& group,
                      const LayoutOptions& options) {
  const fs::path home = tree.folder_path(group.home);
  ShardsBySplit by_split;
  for (const Index file : group.files) {
    const Index folder = split_folder_of(tree, file);
    by_split[folder != 0 ? split_in_name(tree.folder_name(folder))
                         : split_in_shard_name(tree.name(file))]
        .emplace_back(tree.path(file));
  }
  switch (group.format) {
    case ContainerFormat::idx:
      return idx_parts(home, by_split);
    case ContainerFormat::cifar:
      if (const auto files = cifar_in_folder(home, own_names(tree, group.home)))
        return cifar_parts(files);
      return group.files.size() == 1 ? cifar_parts(cifar_in_archive(tree.path(group.files.front())))
                                     : Parts();
    case ContainerFormat::tfds:
      return tfds_parts(home, options);
    case ContainerFormat::records:
      return shard_parts(by_split, /*are_tars=*/false, options);
    case ContainerFormat::tars:
      if (!holds_samples(by_split.rbegin()->second.front(), options) &&
          !holds_samples(tree.path(group.files.back()), options))
        return {};
      return shard_parts(by_split, /*are_tars=*/true, options);
    case ContainerFormat::arrays:
      return pair_arrays(by_split, options);
  }
  return {};
}

bool holds_containers(const fs::path& path, ContainerFormat format) {
  if (std::error_code ignored; !fs::is_directory(path, ignored))
    return format == ContainerFormat::cifar && fs::exists(path, ignored) && cifar_in_archive(path);
  const SharedTree tree = list_tree(path, {});
  return std::ranges::any_of(find_containers(*tree), [&](const ContainerGroup& group) {
    return group.format == format && !read_containers(*tree, group, {}).empty();
  });
}

Parts read_named_containers(const Paths& files, const LayoutOptions& options) {
  const fs::path& first = files.front();
  const FileKind kind = kind_of_file(first.filename().string());
  ShardsBySplit by_split;
  for (const fs::path& file : files)
    by_split[files.size() > 1 ? split_in_shard_name(file.filename().string()) : std::nullopt]
        .push_back(file);
  if (kind == FileKind::idx_images) return idx_parts(first.parent_path(), by_split);
  if (kind == FileKind::npy || kind == FileKind::npz)
    return files.size() > 1 ? pair_arrays(by_split, options) : pair_named_array(first, options);
  if (Parts cifar = cifar_parts(cifar_in_archive(first)); !cifar.empty()) return cifar;
  if (kind != FileKind::tar && kind != FileKind::records && kind != FileKind::other) return {};
  const std::string start = first_bytes(first);
  if (kind == FileKind::tar || begins_with_tar_header(start))
    return files.size() > 1 || holds_samples(first, options)
               ? shard_parts(by_split, /*are_tars=*/true, options)
               : Parts();
  return kind == FileKind::records || tfrecord::length_in(start)
             ? shard_parts(by_split, /*are_tars=*/false, options)
             : Parts();
}

}  // namespace residua
