#pragma once

#include "data/image_set.h"
#include "graph/batch.h"

// Noise with random labels, for timing without a data set.
namespace residua {

/// Its name as --data, and its format.
inline constexpr const char* synthetic_name = "synthetic";

[[nodiscard]] Batch synthetic_batch(Shape shape, Index classes, std::uint64_t seed);

/// It stands for so many images, of whatever size and classes a loader is asked for.
[[nodiscard]] ImageSet synthetic_set(Index images);
[[nodiscard]] bool is_synthetic(const ImageSet& set);

}  // namespace residua
