#pragma once

#include "data/open.h"

namespace residua {

/// A reader for each split that exists, so that a caller reads only the splits that it wants.
struct Layout {
  std::function<ImageSet()> train;
  std::function<ImageSet()> validation;
};

/// Works out what `path` holds. The result has at least one split, and must not outlive `options`.
[[nodiscard]] Layout find_layout(const std::filesystem::path& path, const OpenOptions& options);

}  // namespace residua
