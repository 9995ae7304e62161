#include "data/layout.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/cifar.h"
#include "data/formats/folders.h"
#include "data/formats/gzip.h"
#include "data/formats/idx.h"
#include "data/formats/tar.h"
#include "data/formats/tfds.h"
#include "data/formats/tfrecord.h"
#include "data/formats/webdataset.h"
#include "data/split.h"

namespace residua {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;
using Opener = std::function<ImageSet()>;

template <class Keep>
Paths paths_in(const fs::path& folder, const Names& names, const Keep& keep) {
  Paths paths;
  for (const std::string& name : names) {
    if (keep(name)) paths.push_back(folder / name);
  }
  return paths;
}

/// Returns the split named by the last such word in a file's name, as in imagenet-train-000017.tar.
std::optional<SplitKind> split_in_name(const fs::path& file) {
  std::string name = lowercase(file.filename().string());
  std::ranges::replace_if(name, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
  std::optional<SplitKind> kind;
  for (const std::string_view word : split(name, ' ')) {
    if (split_named(word)) kind = split_named(word);
  }
  return kind;
}

/// The test split serves for validation if there is no other.
Layout layout_of(std::map<SplitKind, Opener> openers) {
  const bool validates = openers.contains(SplitKind::validation);
  return {openers[SplitKind::train], openers[validates ? SplitKind::validation : SplitKind::test]};
}

Layout layout_of(const Splits& splits) {
  Layout layout;
  if (splits.train) layout.train = [set = *splits.train] { return set; };
  if (splits.validation) layout.validation = [set = *splits.validation] { return set; };
  return layout;
}

Opener shard_opener(const Paths& shards, const OpenOptions& options) {
  return [shards, &options] {
    const bool tar =
        is_tar_file(shards.front().native()) || begins_with_tar_header(first_bytes(shards.front()));
    return tar ? read_webdataset(shards, options.notices)
               : read_records(shards, {.index_folder = options.index_folder}, options.notices);
  };
}

Paths shards_in(const fs::path& folder, const Names& files) {
  const Paths records = paths_in(folder, files, is_record_file);
  return records.empty() ? paths_in(folder, files, is_tar_file) : records;
}

Layout shard_layout(const Paths& shards, const OpenOptions& options) {
  std::map<std::optional<SplitKind>, Paths> by_split;
  for (const fs::path& shard : shards) by_split[split_in_name(shard)].push_back(shard);
  std::map<SplitKind, Opener> openers;
  for (const auto& [kind, paths] : by_split) {
    if (!kind && by_split.contains(SplitKind::train)) {
      options.notices.warn(
          fmt::format("{}: left out, because its name does not say which split it is.",
                      paths.front().string()));
    } else {
      openers[kind.value_or(SplitKind::train)] = shard_opener(paths, options);
    }
  }
  return layout_of(openers);
}

Layout idx_layout(const fs::path& folder, Paths files) {
  // A file and its gzipped twin are one; the plain one sorts first.
  const auto twins = std::ranges::unique(files, [](const fs::path& plain, const fs::path& packed) {
    return plain.string() + ".gz" == packed.string();
  });
  files.erase(twins.begin(), twins.end());
  std::map<SplitKind, Opener> openers;
  for (const fs::path& file : files) {
    const bool t10k = lowercase(file.filename().string()).find("t10k") != std::string::npos;
    openers[t10k ? SplitKind::test : split_in_name(file).value_or(SplitKind::train)] = [file] {
      return read_idx(file);
    };
  }
  if (files.size() > 2 || openers.size() != files.size()) {
    fail_data(in_file(folder), "holds {} IDX image files and it is unclear which to use.",
              files.size(), Remedy("Name the files themselves with --data and --val-data."));
  }
  return layout_of(openers);
}

Layout cifar_layout(const CifarFiles& files) {
  Layout layout;
  if (has_cifar_split(files, true)) layout.train = [files] { return read_cifar(files, true); };
  if (has_cifar_split(files, false))
    layout.validation = [files] { return read_cifar(files, false); };
  return layout;
}

Layout tfds_layout(const fs::path& folder, const OpenOptions& options) {
  const TfdsInfo info = read_tfds_info(folder);
  std::map<SplitKind, Opener> openers;
  for (const TfdsSplit& part : info.splits) {
    const auto kind = info.splits.size() == 1 ? split_named(part.name).value_or(SplitKind::train)
                                              : split_named(part.name);
    if (kind)
      openers[*kind] = [=, &options] { return read_tfds(folder, info, part, options.notices); };
  }
  if (openers.empty()) {
    fail_data(in_file(folder), "has no split named train, validation or test.",
              Remedy("Give the shards of one as a pattern."));
  }
  return layout_of(openers);
}

/// Looks for train.csv with val.csv, or else a single table. A .txt file counts only if it is named
/// after a split.
std::optional<Layout> list_layout(const fs::path& folder, const Names& files,
                                  const OpenOptions& options) {
  std::map<SplitKind, Paths> by_split;
  Paths tables;
  for (const fs::path& list : paths_in(folder, files, is_list_file)) {
    if (const auto kind = split_in_name(list)) by_split[*kind].push_back(list);
    if (lowercase(list.extension().string()) != ".txt") tables.push_back(list);
  }
  if (by_split.empty() && tables.empty()) return std::nullopt;
  if (by_split.empty()) by_split[SplitKind::train] = tables;
  std::map<SplitKind, Opener> openers;
  for (const auto& [kind, lists] : by_split) {
    if (lists.size() > 1) {
      fail_data(in_file(folder), "holds several lists, such as {} and {}.",
                lists[0].filename().string(), lists[1].filename().string(),
                Remedy("Name one of them."));
    }
    if (by_split.size() == 1 && kind == SplitKind::train) {
      return layout_of(read_label_list(lists.front(), options.list, options.notices));
    }
    openers[kind] = [list = lists.front(), &options] {
      Splits splits = read_label_list(list, options.list, options.notices);
      return std::move(splits.train ? *splits.train : splits.validation.value());
    };
  }
  return layout_of(openers);
}

/// Returns a reader for a folder named after a split, if it holds class folders or shards. A class
/// may be called "train" too, but its folder holds images.
Opener split_folder_opener(const fs::path& folder, const OpenOptions& options) {
  const FolderListing listing = list_folder(folder);
  const Paths shards = shards_in(folder, listing.files);
  if (!shards.empty() && !holds_images(folder)) return shard_opener(shards, options);
  if (listing.folders.empty()) return {};
  return [folder, &options] { return read_class_folders(folder, options.notices); };
}

std::optional<Layout> split_folders_layout(const fs::path& folder, const FolderListing& listing,
                                           const OpenOptions& options) {
  std::map<SplitKind, Opener> openers;
  std::set<SplitKind> readable;
  for (const std::string& name : listing.folders) {
    const auto kind = split_named(name);
    if (!kind || openers.contains(*kind)) continue;
    Opener opener = split_folder_opener(folder / name, options);
    if (opener) readable.insert(*kind);
    // A folder without a reader is read as class folders, whose error says what was expected.
    openers[*kind] = opener ? std::move(opener) : [inner = folder / name, &options] {
      return read_class_folders(inner, options.notices);
    };
  }
  // Competitions give their test images without labels.
  if (!readable.empty() && !readable.contains(SplitKind::test)) openers.erase(SplitKind::test);
  if (readable.empty()) {
    if (openers.size() < 2) return std::nullopt;
    if (auto lists = list_layout(folder, listing.files, options)) return lists;
    if (listing.folders.size() > 3 || !openers.contains(SplitKind::train)) return std::nullopt;
  }
  return layout_of(openers);
}

Layout folder_layout(const fs::path& folder, const OpenOptions& options) {
  const FolderListing listing = list_folder(folder);
  if (const Paths idx = paths_in(folder, listing.files, is_idx_images_file); !idx.empty()) {
    return idx_layout(folder, idx);
  }
  if (const auto cifar = find_cifar(folder)) return cifar_layout(*cifar);
  if (auto layout = split_folders_layout(folder, listing, options)) return std::move(*layout);

  // Class folders win over an archive or a table that lies beside them.
  Index with_images = 0;
  for (const std::string& name : listing.folders) {
    if (with_images < 2 && holds_images(folder / name)) ++with_images;
  }
  if (with_images == 0) {
    if (const auto prepared = find_tfds(folder)) return tfds_layout(*prepared, options);
    if (const Paths shards = shards_in(folder, listing.files); !shards.empty()) {
      return shard_layout(shards, options);
    }
  }
  if (with_images < 2) {
    if (auto lists = list_layout(folder, listing.files, options)) return std::move(*lists);
  }
  if (with_images == 0 && options.allow_unlabelled && holds_images(folder)) {
    return {[folder] { return read_unlabelled({folder}); }, {}};
  }
  return {[folder, &options] { return read_class_folders(folder, options.notices); }, {}};
}

Layout file_layout(const fs::path& file, const OpenOptions& options) {
  const std::string name = file.filename().string();
  if (is_idx_images_file(name)) return {[file] { return read_idx(file); }, {}};
  if (const auto cifar = find_cifar(file)) return cifar_layout(*cifar);
  if (is_list_file(name)) return layout_of(read_label_list(file, options.list, options.notices));
  if (lowercase(name).ends_with(".xlsx")) {
    fail_data(in_file(file), "is a spreadsheet.", Remedy("Save it as \"CSV UTF-8\"."));
  }
  const std::string start = first_bytes(file);
  if (is_tar_file(name) || is_record_file(name) || begins_with_tar_header(start) ||
      tfrecord::length_in(start)) {
    return {shard_opener({file}, options), {}};
  }
  fail_data(in_file(file), "not a data set.",
            Remedy("Give a folder, a TFRecord, tar or IDX file, or a .csv or .txt list of paths "
                   "and labels."));
}

}  // namespace

Layout find_layout(const fs::path& path, const OpenOptions& options) {
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored)) return file_layout(path, options);
  if (!fs::exists(path, ignored)) {
    if (const Paths shards = files_matching(path.string()); !shards.empty()) {
      return shard_layout(shards, options);
    }
  }
  return folder_layout(path, options);
}

}  // namespace residua
