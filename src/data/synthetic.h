#pragma once

#include "data/image_set.h"
#include "graph/batch.h"

// Synthetic data is noise with random labels, for timing without a data set.
namespace residua {

/// This is both the value of --data and the name of the format.
inline constexpr const char* synthetic_name = "synthetic";

[[nodiscard]] Batch synthetic_batch(Shape shape, Index classes, std::uint64_t seed,
                                    DType pixel_type = DType::u8);

/// Returns a set with no pixels of its own. A loader makes up batches for it, of any shape and for
/// any classes.
[[nodiscard]] ImageSet synthetic_set(Index images);
[[nodiscard]] bool is_synthetic(const ImageSet& set);

}  // namespace residua
