#include "data/formats/file_tree.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "data/formats/unpacked_copies.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

std::string as_prefix(const fs::path& folder) { return (folder / "").string(); }

/// Folders of many arrays, and of no other images, hold an array for each image.
void take_arrays_as_images(std::vector<FileKind>& kinds) {
  constexpr Index most_arrays_of_one_set = 8;
  if (std::ranges::count(kinds, FileKind::npy) >
      std::max(most_arrays_of_one_set, 10 * std::ranges::count(kinds, FileKind::image)))
    std::ranges::replace(kinds, FileKind::npy, FileKind::image);
}

}  // namespace

FileTree::FileTree(fs::path root, FileListing listing)
    : root_(std::move(root)),
      prefix_(as_prefix(root_)),
      listing_(std::move(listing)),
      kinds_(file_count()),
      archives_(listing_.archives) {
  std::error_code ignored;
  const fs::path absolute = fs::absolute(root_.empty() ? "." : root_);
  absolute_prefixes_ = {as_prefix(absolute.lexically_normal()),
                        as_prefix(fs::weakly_canonical(absolute, ignored))};
  parallel_for(file_count(), [&](Range part) {
    for (Index file = part.begin; file < part.end; ++file) kinds_[file] = kind_of_file(name(file));
  });
  take_arrays_as_images(kinds_);
  link_folders();
  for (Index i = 0; i < listing_.archives.size(); ++i) lease_unpacked_copy(listing_.archives[i]);
}

void FileTree::link_folders() {
  const TextList& paths = listing_.folder_paths;
  for (Index id = 0; id < paths.size(); ++id) {
    const Range own{id == 0 ? 0 : listing_.file_ends[id - 1], listing_.file_ends[id]};
    Index parent = std::max<Index>(id - 1, 0);
    while (!paths[id].starts_with(paths[parent])) parent = folders_[parent].parent;
    const Index images =
        std::count(kinds_.begin() + own.begin, kinds_.begin() + own.end, FileKind::image);
    folders_.push_back({own, images, own, id + 1, images, parent});
    folder_at_.emplace(paths[id], id);
  }
  for (Index id = folder_count() - 1; id > 0; --id) {
    Folder& parent = folders_[folders_[id].parent];
    parent.files.end = std::max(parent.files.end, folders_[id].files.end);
    parent.end_folder = std::max(parent.end_folder, folders_[id].end_folder);
    parent.images += folders_[id].images;
  }
}

std::vector<Index> FileTree::children(Index id) const {
  std::vector<Index> inner;
  for (Index child = id + 1; child < folders_[id].end_folder; child = folders_[child].end_folder)
    inner.push_back(child);
  return inner;
}

Index FileTree::depth(Index id) const { return std::ranges::count(listing_.folder_paths[id], '/'); }

std::string_view FileTree::folder_name(Index id) const {
  if (id == 0) return {};
  std::string_view name = listing_.folder_paths[id];
  name.remove_prefix(listing_.folder_paths[folders_[id].parent].size());
  name.remove_suffix(1);
  return has_archives() ? without_archive_ending(name) : name;
}

fs::path FileTree::folder_path(Index id) const {
  const std::string_view path = listing_.folder_paths[id];
  return id == 0 ? root_ : root_ / path.substr(0, path.size() - 1);
}

Index FileTree::folder_of(Index file) const {
  return std::ranges::upper_bound(listing_.file_ends, file) - listing_.file_ends.begin();
}

std::string FileTree::relative_path(Index file) const {
  return std::string(listing_.folder_paths[folder_of(file)]).append(name(file));
}

FileIds FileTree::files_of_kind(FileKind kind, Range files) const {
  FileIds found;
  for (Index file = files.begin; file < files.end; ++file) {
    if (kinds_[file] == kind) found.push_back(static_cast<std::int32_t>(file));
  }
  return found;
}

std::int32_t FileTree::file_below_root(std::string_view path) const {
  const std::size_t base = path.rfind('/') + 1;
  const auto found = folder_at_.find(path.substr(0, base));
  if (found == folder_at_.end()) return no_file;
  const Range own = folders_[found->second].own_files;
  const auto files =
      std::views::iota(static_cast<std::int32_t>(own.begin), static_cast<std::int32_t>(own.end));
  const auto file =
      std::ranges::lower_bound(files, path.substr(base), {}, [&](Index i) { return name(i); });
  return file != files.end() && name(*file) == path.substr(base) ? *file : no_file;
}

std::int32_t FileTree::file_at(std::string_view path) const {
  if (path.starts_with(prefix_)) {
    const std::string_view below = path.substr(prefix_.size());
    if (below.find("./") == std::string_view::npos && below.find("//") == std::string_view::npos &&
        !below.starts_with('/'))
      return file_below_root(below);
  }
  std::error_code ignored;
  const std::string absolute = fs::absolute(path, ignored).lexically_normal().string();
  for (const std::string& prefix : absolute_prefixes_) {
    if (absolute.starts_with(prefix)) return file_below_root(absolute.substr(prefix.size()));
  }
  return no_file;
}

std::string FileTree::holder(Index file) const {
  if (!is_in_archive(file)) return path(file);
  return std::string(listing_.archives[listing_.members[file].archive]);
}

Bytes FileTree::read(Index file, Index max_bytes) const {
  if (!is_in_archive(file)) return read_file(path(file), max_bytes, ErrorKind::data);
  const ArchiveMember& member = listing_.members[file];
  try {
    return member.extract(*archives_.open(member.archive), max_bytes);
  } catch (const Error& error) {
    raise_in_file(error, path(file));
  }
}

std::optional<fs::path> archive_on(const fs::path& path) {
  std::error_code ignored;
  fs::path existing = path;
  while (existing.has_relative_path() && !fs::exists(existing, ignored))
    existing = existing.parent_path();
  if (!fs::is_regular_file(existing, ignored)) return std::nullopt;
  const FileKind kind = kind_of_file(existing.filename().string());
  const bool archive = kind == FileKind::zip || kind == FileKind::tar ||
                       (kind == FileKind::other && is_archive(existing));
  return archive ? std::optional(existing) : std::nullopt;
}

SharedTree list_tree(const fs::path& path, const Notices& notices) {
  const auto archive = archive_on(path);
  return std::make_shared<const FileTree>(
      path, cached_index<FileListing>("tree " + key_for({path.empty() ? "." : path}), [&] {
        if (!archive) return list_folders(path, notices);
        const std::string inside = as_prefix(path.lexically_relative(*archive).lexically_normal());
        return list_archive(*archive, inside == "./" ? "" : inside);
      }));
}

SharedTree with_archives_opened(const FileTree& tree, const Notices& notices) {
  return std::make_shared<const FileTree>(
      tree.root(), cached_index<FileListing>("archives " + key_for({tree.root()}), [&] {
        return open_archives(tree.root(), tree.listing(), notices);
      }));
}

}  // namespace residua
