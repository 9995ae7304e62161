#pragma once

#include "data/open.h"

namespace residua {

/// How to read each split that there is, so that only those that are wanted are read.
struct Layout {
  std::function<ImageSet()> train;
  std::function<ImageSet()> validation;
};

/// It refers to `options`, and has at least one split.
[[nodiscard]] Layout find_layout(const std::filesystem::path& path, const OpenOptions& options);

}  // namespace residua
