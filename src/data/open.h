#pragma once

#include <filesystem>

#include "data/image_set.h"

namespace residua {

/// Works out the format and the splits of what lies at `path`. A set without named splits is the
/// training split. At least one split is present in the result.
[[nodiscard]] Splits open_splits(const std::filesystem::path& path);

/// The validation split at `path`, or the whole if it has no such split.
[[nodiscard]] ImageSet open_for_scoring(const std::filesystem::path& path);

}  // namespace residua
