#pragma once

#include <filesystem>
#include <vector>

#include "data/formats/image_index.h"
#include "data/image_set.h"
#include "data/notices.h"

namespace residua {

struct FolderListing {
  std::vector<std::string> files;
  std::vector<std::string> folders;
};

/// Tells whether a name is hidden, or is one that desktops and file systems leave behind.
[[nodiscard]] bool is_clutter(std::string_view name);
/// Judges by the extension. Formats that we cannot decode count too, so that such a file is
/// reported rather than silently left out.
[[nodiscard]] bool looks_like_image(std::string_view name);

/// Returns the sorted names, without clutter.
[[nodiscard]] FolderListing list_folder(const std::filesystem::path& folder);
/// Tells whether there is an image at any depth below the folder.
[[nodiscard]] bool holds_images(const std::filesystem::path& folder);

/// Makes the set read `files`, which are absolute or below `root`.
void attach_files(ImageSet& set, const std::filesystem::path& root, TextList files);

/// Reads a folder per class, with images at any depth below each. The classes are sorted by name.
[[nodiscard]] ImageSet read_class_folders(const std::filesystem::path& root,
                                          const Notices& notices);

/// Reads the given files and the images below the given folders. All get the label 0.
[[nodiscard]] ImageSet read_unlabelled(const std::vector<std::filesystem::path>& paths);

}  // namespace residua
