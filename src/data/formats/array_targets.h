// Targets for multi-label or regression, in a NumPy array with a row for each image.
#pragma once

#include "data/formats/arrays.h"

namespace residua {

/// Reads an array of the shape (N) or (N, K). NaN is a missing target, and the targets are named by
/// their positions, from 0.
void read_array_targets(const StoredArray& stored, Task task, ImageSet& set);

/// Returns the task that an array of multi-hot rows, or of rows of other numbers, is meant for.
/// It returns nothing for any other array, and for one that cannot be read.
[[nodiscard]] std::optional<Task> task_suited_to(const StoredArray& stored);

}  // namespace residua
