#pragma once

#include "data/layout/reading.h"

namespace residua {

struct OpenOptions {
  LayoutOptions layout = {};
  std::optional<Index> first_label = {};
  /// This share of the training split is held out for validation, in place of any validation split.
  std::optional<double> val_split = {};
  /// If set, a folder that holds only images is read as one class.
  bool allows_flat_folder = false;
  /// If set, a test split is opened even if it does not serve for validation.
  bool with_test = false;
  /// This is the split that open_for_scoring() is to open.
  std::optional<SplitKind> split = {};
  /// This fold of the training split is held out, in place of `val_split`.
  std::optional<Fold> fold = {};

  [[nodiscard]] bool holds_out() const { return val_split || fold; }
};

/// Divides a training split as options.holds_out() asks.
[[nodiscard]] Splits divide_for_validation(const ImageSet& set, const OpenOptions& options);

/// Works out the format and the splits of what lies at `path`, which may be a pattern for shards.
/// A set without named splits is the training split. At least one split is present in the result.
[[nodiscard]] Splits open_splits(const std::filesystem::path& path,
                                 const OpenOptions& options = {});

/// Opens as `train` the training split at `path`, or the validation split if that is the only one.
[[nodiscard]] Splits open_for_training(const std::filesystem::path& path,
                                       const OpenOptions& options = {});
/// Opens as `validation` the validation split at `path`, or the whole set if it has no such split.
[[nodiscard]] Splits open_for_scoring(const std::filesystem::path& path,
                                      const OpenOptions& options = {});

}  // namespace residua
