// Tells segmentation masks from the images that they belong to.
#pragma once

#include "data/formats/file_tree.h"

namespace residua {

/// Moves the masks out of `images`, which are those below one class's `folder`. A mask lies in a
/// folder such as masks beside the images' folder, or is a PNG that is named after its image.
void separate_masks(const FileTree& tree, Index folder, FileIds& images, FileIds& masks);

}  // namespace residua
