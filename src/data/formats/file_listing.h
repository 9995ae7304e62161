// Lists folders and archives into flat arrays, which can be cached. FileTree gives them meaning.
#pragma once

#include "data/formats/image_index.h"
#include "data/formats/zip.h"
#include "data/notices.h"

namespace residua {

struct ArchiveMember {
  enum class Storage : std::uint32_t { loose, zip, tar, tar_link };

  /// A tar's member has only an offset, which is that of its contents, and a length.
  ZipMember place = {};
  std::uint32_t archive = 0;
  Storage storage = Storage::loose;

  /// Returns the member's bytes. A data error names no file, so the caller must add it.
  [[nodiscard]] Bytes extract(const InputFile& file, Index max_bytes) const;
};

struct FileListing {
  /// The root's path is empty, and every other ends in a slash.
  TextList folder_paths = {};
  /// Each folder's own files end at this position in `names`.
  std::vector<Index> file_ends = {};
  TextList names = {};
  /// These two are empty unless archives were opened. There is then a member for each name.
  TextList archives = {};
  std::vector<ArchiveMember> members = {};
  /// The paths of the images that are clutter or lie in it. They are not among `names`.
  TextList hidden_images = {};
  /// The paths of the folders that could not be listed, and for each the error.
  TextList unlisted_folders = {};
  TextList listing_errors = {};
  Sources sources = {};

  void for_each_array(const auto& visit) {
    for (TextList* list :
         {&folder_paths, &names, &archives, &hidden_images, &unlisted_folders, &listing_errors})
      list->for_each_array(visit);
    visit(file_ends);
    visit(members);
    sources.for_each_array(visit);
  }
};

/// Tells by a file's first bytes whether it is a zip or tar archive.
[[nodiscard]] bool is_archive(const std::filesystem::path& file);

[[nodiscard]] FileListing list_folders(const std::filesystem::path& root, const Notices& notices);
/// Lists the members whose paths begin with `folder`, which is empty or ends in a slash.
[[nodiscard]] FileListing list_archive(const std::filesystem::path& archive,
                                       const std::string& folder);
/// Returns `loose`, the listing of `root`, with each zip and tar archive as a folder.
[[nodiscard]] FileListing open_archives(const std::filesystem::path& root, const FileListing& loose,
                                        const Notices& notices);

}  // namespace residua
