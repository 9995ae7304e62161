#pragma once

#include "data/image_set.h"

namespace residua {

enum class SplitKind { train, validation, test };

/// What a folder, a file or a cell called `word` holds, in any letter case.
[[nodiscard]] std::optional<SplitKind> split_named(std::string_view word);

/// The images at the given positions, with the same classes.
[[nodiscard]] ImageSet subset_of(const ImageSet& set, std::vector<std::uint32_t> positions);

/// Holds out about `share` of each class for validation; or of the whole, in whole groups, if the
/// set has groups. The choice depends on the set alone.
[[nodiscard]] Splits hold_out(const ImageSet& set, double share);

}  // namespace residua
