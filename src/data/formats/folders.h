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

/// Hidden entries, and what desktops leave behind.
[[nodiscard]] bool is_clutter(std::string_view name);
/// By its extension. It includes formats that we cannot decode: better to name such a file than to
/// leave it out unseen.
[[nodiscard]] bool looks_like_image(std::string_view name);

/// Names in order, without clutter.
[[nodiscard]] FolderListing list_folder(const std::filesystem::path& folder);
/// At any depth. It stops at the first.
[[nodiscard]] bool holds_images(const std::filesystem::path& folder);

/// Makes the set read `files`, which are absolute or below `root`.
void attach_files(ImageSet& set, const std::filesystem::path& root, TextList files);

/// One folder per class, in the order of their names, with images at any depth below it.
[[nodiscard]] ImageSet read_class_folders(const std::filesystem::path& root,
                                          const Notices& notices);

/// The given files, and the images below the given folders. All have label 0.
[[nodiscard]] ImageSet read_unlabelled(const std::vector<std::filesystem::path>& paths);

}  // namespace residua
