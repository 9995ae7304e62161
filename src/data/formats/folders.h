#pragma once

#include <filesystem>
#include <vector>

#include "data/image_set.h"

namespace residua {

struct FolderListing {
  std::vector<std::filesystem::path> files;
  std::vector<std::filesystem::path> folders;
};

/// Sorted by name, without hidden entries and __MACOSX.
[[nodiscard]] FolderListing list_folder(const std::filesystem::path& folder);

/// One folder per class, in the order of their names, with images at any depth below it.
[[nodiscard]] ImageSet read_class_folders(const std::filesystem::path& root);

/// The given files, and the images below the given folders. All have label 0.
[[nodiscard]] ImageSet read_unlabelled(const std::vector<std::filesystem::path>& paths);

}  // namespace residua
