#pragma once

#include <filesystem>

#include "data/formats/label_list.h"
#include "data/image_set.h"

namespace residua {

struct OpenOptions {
  ListOptions list = {};
  /// Of DALI's index files.
  std::optional<std::filesystem::path> index_folder = {};
  std::optional<Index> first_label = {};
  /// Take validation images from the training split, in place of any others.
  std::optional<double> val_split = {};
  /// Take a folder of nothing but images as one class.
  bool allow_unlabelled = false;
  Notices notices = {};
};

/// Works out the format and the splits of what lies at `path`, which may be a pattern for shards.
/// A set without named splits is the training split. At least one split is present in the result.
[[nodiscard]] Splits open_splits(const std::filesystem::path& path,
                                 const OpenOptions& options = {});

/// The training split at `path`, or else the other.
[[nodiscard]] ImageSet open_for_training(const std::filesystem::path& path,
                                         const OpenOptions& options = {});
/// The validation split at `path`, or the whole if it has no such split.
[[nodiscard]] ImageSet open_for_scoring(const std::filesystem::path& path,
                                        const OpenOptions& options = {});

}  // namespace residua
