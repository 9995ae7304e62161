#pragma once

#include <filesystem>

#include "data/formats/label_list.h"
#include "data/image_set.h"

namespace residua {

struct OpenOptions {
  ListOptions list = {};
  /// This is a further folder in which to look for DALI's index files.
  std::optional<std::filesystem::path> index_folder = {};
  std::optional<Index> first_label = {};
  /// This share of the training split is held out for validation, in place of any validation split.
  std::optional<double> val_split = {};
  /// If set, a folder that holds only images is read as one class.
  bool allow_unlabelled = false;
  Notices notices = {};
};

/// Works out the format and the splits of what lies at `path`, which may be a pattern for shards.
/// A set without named splits is the training split. At least one split is present in the result.
[[nodiscard]] Splits open_splits(const std::filesystem::path& path,
                                 const OpenOptions& options = {});

/// Opens the training split at `path`, or the validation split if that is the only one.
[[nodiscard]] ImageSet open_for_training(const std::filesystem::path& path,
                                         const OpenOptions& options = {});
/// Opens the validation split at `path`, or the whole set if it has no such split.
[[nodiscard]] ImageSet open_for_scoring(const std::filesystem::path& path,
                                        const OpenOptions& options = {});

}  // namespace residua
