// Works out from names and counts alone which folders of a tree are wrappers, splits and classes.
#pragma once

#include "data/layout/reading.h"

namespace residua {

struct ClassFolder {
  std::string name;
  Index folder = 0;
};

struct SplitFolder {
  /// This is the folder that holds the class folders, or the images if there are no classes.
  Index folder = 0;
  std::vector<ClassFolder> classes = {};
};

struct FolderRoles {
  std::map<SplitKind, SplitFolder> splits = {};
  /// These are all folders that are named after a split, in order, whether `splits` has them or
  /// not.
  std::vector<std::pair<Index, SplitKind>> named_splits = {};
  /// These hold images that are no data, as a small docs does, or a second copy of the classes.
  std::vector<Index> auxiliary_folders = {};
  /// The splits or classes lie directly in this folder.
  Index home = 0;
};

/// With `take_all`, every folder that can be a class is one.
[[nodiscard]] FolderRoles find_folder_roles(const FileTree& tree, bool take_all);

[[nodiscard]] std::vector<Index> folders_with_images(const FileTree& tree, Index parent);
[[nodiscard]] bool has_inner_images(const FileTree& tree, Index folder);
/// Descends for as long as a folder holds nothing but one other.
[[nodiscard]] Index unwrapped(const FileTree& tree, Index folder);
/// Tells whether the folders in this one are splits.
[[nodiscard]] bool holds_splits(const FileTree& tree, Index folder);
/// Tells whether a folder is named as those are that lie beside a project's data, such as docs.
[[nodiscard]] bool names_auxiliary(std::string_view name);

}  // namespace residua
