// The recognisers that take labels from paths: from a folder for each class, or from files' names.
#pragma once

#include "data/layout/folder_roles.h"

namespace residua {

struct FolderReading : Reading {
  FolderRoles roles = {};
};

/// A split without class folders is present, and unlabelled. A tree without images gives no splits.
[[nodiscard]] FolderReading read_class_folders(const SharedTree& tree,
                                               const LayoutOptions& options);

/// Labels each image by the folder that it lies in directly, or by what precedes the number in its
/// name, as in cat.17.jpg. A split in which no image has such a label stays unlabelled.
[[nodiscard]] Reading read_labels_in_paths(const SharedTree& tree, const FolderRoles& roles,
                                           LabelSource source);

}  // namespace residua
