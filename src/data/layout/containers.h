// The recognisers for files that each hold many images: IDX, CIFAR, TFDS, TFRecords, WebDataset and
// NumPy arrays.
#pragma once

#include "data/layout/reading.h"

namespace residua {

/// These are the formats of files that hold many images. If a folder has files of two, the format
/// that is listed first here is read.
enum class ContainerFormat { idx, cifar, tfds, records, tars, arrays };

/// The containers of one format that make up one data set.
struct ContainerGroup {
  ContainerFormat format = ContainerFormat::idx;
  /// This folder holds the files, or their splits' folders.
  Index home = 0;
  FileIds files = {};
};

/// Looks only at names. The groups nearest to the root come first.
[[nodiscard]] std::vector<ContainerGroup> find_containers(const FileTree& tree);

/// Returns nothing if the files turn out to hold no data set of the group's format.
[[nodiscard]] Parts read_containers(const FileTree& tree, const ContainerGroup& group,
                                    const LayoutOptions& options);

[[nodiscard]] bool holds_containers(const std::filesystem::path& path, ContainerFormat format);

/// Reads the one file, or the shards, that the user names. Returns nothing for an archive of
/// ordinary files, and for a file of no known format.
[[nodiscard]] Parts read_named_containers(const Paths& files, const LayoutOptions& options);

}  // namespace residua
