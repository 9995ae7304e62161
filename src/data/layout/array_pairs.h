// Pairs NumPy arrays of images with those of their labels, by names such as x_train and y_train.
#pragma once

#include "data/layout/reading.h"

namespace residua {

/// An array is in the split that its own name gives, or else in that of its file.
[[nodiscard]] Parts pair_arrays(const std::map<std::optional<SplitKind>, Paths>& files,
                                const LayoutOptions& options);

/// Reads the file that the user names. If it has no labels, they are looked for beside it.
[[nodiscard]] Parts pair_named_array(const std::filesystem::path& file,
                                     const LayoutOptions& options);

[[nodiscard]] Part part_of_arrays(const ImageArrays& arrays, const LayoutOptions& options);

}  // namespace residua
