#pragma once

#include "data/image_set.h"

namespace residua {

enum class SplitKind { train, validation, test };
inline constexpr std::array<std::string_view, 3> split_names{"train", "val", "test"};

/// Returns the split that a folder, file or cell called `word` stands for, in any letter case.
[[nodiscard]] std::optional<SplitKind> split_named(std::string_view word);

/// Returns the images at the given positions, with the same classes.
[[nodiscard]] ImageSet subset_of(const ImageSet& set, std::vector<std::uint32_t> positions);

/// Returns the images of all sets, one set after another, without labels.
[[nodiscard]] ImageSet concatenated(std::vector<ImageSet> sets);

/// Holds out about `share` of each class for validation. If the set has groups, it holds out whole
/// groups that make up about `share` of the set. The choice depends on the set alone, not on
/// --seed.
[[nodiscard]] Splits hold_out(const ImageSet& set, double share);

}  // namespace residua
