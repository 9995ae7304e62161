#pragma once

#include "data/image_set.h"
#include "data/notices.h"

namespace residua {

enum class SplitKind { train, validation, test };
inline constexpr std::array<std::string_view, 3> split_names{"train", "val", "test"};

/// Returns the split that a folder, file or cell called `word` stands for, in any letter case.
[[nodiscard]] std::optional<SplitKind> split_named(std::string_view word);

/// Returns the images at the given positions, with the same classes or targets.
[[nodiscard]] ImageSet subset_of(const ImageSet& set, std::vector<std::uint32_t> positions);

/// Returns the images of all sets, one set after another, without labels.
[[nodiscard]] ImageSet concatenated(std::vector<ImageSet> sets);

/// Holds out about `share` of each class, label or quantile of a target for validation. If the set
/// has groups, it holds out whole groups that make up about `share` of the set. The choice depends
/// on the set alone, not on --seed.
[[nodiscard]] Splits hold_out(const ImageSet& set, double share);

/// One of the folds of a cross-validation.
struct Fold {
  /// This counts from 1.
  Index number = 1;
  Index count = 2;
};

/// Holds out one fold for validation. The folds are stratified as far as whole groups allow, depend
/// on the set alone, and have each image once. It warns of a class or label that some fold lacks.
[[nodiscard]] Splits hold_out_fold(const ImageSet& set, Fold fold, const Notices& notices = {});

}  // namespace residua
