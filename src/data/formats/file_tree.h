// The files below a folder or in archives, listed once and cached. Folders are in depth-first order
// with each one's own files first, and names are sorted, so a folder's files at all depths are one
// range, in the order in which a class's images are read.
#pragma once

#include <memory>
#include <unordered_map>

#include "data/formats/file_kinds.h"
#include "data/formats/file_listing.h"
#include "data/formats/shards.h"

namespace residua {

inline constexpr std::int32_t no_file = -1;
/// Files by their positions in a tree.
using FileIds = std::vector<std::int32_t>;

class FileTree {
 public:
  struct Folder {
    Range own_files;
    Index own_images = 0;
    /// These three cover all depths.
    Range files;
    Index end_folder = 0;
    Index images = 0;
    Index parent = 0;
  };

  /// `listing` has its paths relative to `root`.
  FileTree(std::filesystem::path root, FileListing listing);

  [[nodiscard]] const std::filesystem::path& root() const { return root_; }
  [[nodiscard]] const FileListing& listing() const { return listing_; }
  [[nodiscard]] bool has_archives() const { return listing_.archives.size() > 0; }

  /// Folder 0 is the root.
  [[nodiscard]] const Folder& folder(Index id) const { return folders_[id]; }
  [[nodiscard]] Index folder_count() const { return std::ssize(folders_); }
  [[nodiscard]] std::vector<Index> children(Index id) const;
  [[nodiscard]] Index depth(Index id) const;
  /// An archive that stands for a folder is named without its ending.
  [[nodiscard]] std::string_view folder_name(Index id) const;
  [[nodiscard]] std::filesystem::path folder_path(Index id) const;

  [[nodiscard]] Index file_count() const { return listing_.names.size(); }
  [[nodiscard]] std::string_view name(Index file) const { return listing_.names[file]; }
  [[nodiscard]] FileKind kind(Index file) const { return kinds_[file]; }
  [[nodiscard]] Index folder_of(Index file) const;
  [[nodiscard]] std::string relative_path(Index file) const;
  [[nodiscard]] std::string path(Index file) const { return prefix_ + relative_path(file); }
  [[nodiscard]] FileIds files_of_kind(FileKind kind, Range files) const;
  [[nodiscard]] FileIds files_of_kind(FileKind kind) const {
    return files_of_kind(kind, {0, file_count()});
  }
  /// Finds the file at a path that is absolute or starts from the working directory.
  [[nodiscard]] std::int32_t file_at(std::string_view path) const;

  [[nodiscard]] bool is_in_archive(Index file) const {
    return has_archives() && listing_.members[file].storage != ArchiveMember::Storage::loose;
  }
  /// Returns the file on disk that holds this one: itself, or its archive.
  [[nodiscard]] std::string holder(Index file) const;
  /// Any thread may call this. Its data errors name the file.
  [[nodiscard]] Bytes read(Index file, Index max_bytes) const;

 private:
  void link_folders();
  [[nodiscard]] std::int32_t file_below_root(std::string_view path) const;

  std::filesystem::path root_;
  /// Each of these spellings of the root ends in a slash: as given, absolute, and without links.
  std::string prefix_;
  std::array<std::string, 2> absolute_prefixes_;
  FileListing listing_;
  std::vector<Folder> folders_;
  std::vector<FileKind> kinds_;
  std::unordered_map<std::string_view, Index> folder_at_;
  mutable OpenFiles archives_;
};

using SharedTree = std::shared_ptr<const FileTree>;

/// Lists a folder, a zip or tar archive, or a folder inside one, as in photos.zip/train.
[[nodiscard]] SharedTree list_tree(const std::filesystem::path& path, const Notices& notices);
/// Lists the tree again, with each archive in it as a folder.
[[nodiscard]] SharedTree with_archives_opened(const FileTree& tree, const Notices& notices);

/// Returns the archive that `path` is, or leads into.
[[nodiscard]] std::optional<std::filesystem::path> archive_on(const std::filesystem::path& path);

}  // namespace residua
