#pragma once

#include "data/image_set.h"

namespace residua {

/// How often an epoch visits each image.
enum class Sampling {
  /// Each image comes once.
  uniform,
  /// Each class comes equally often, so a rare class's images repeat. With several labels an image,
  /// the images of each label count as a class, and so do those with none. It is not for
  /// regression.
  balanced,
};

inline constexpr std::array<std::string_view, 2> sampling_names{"uniform", "balanced"};

/// Returns an epoch's visits in order, as many as the set has images. The k-th visit to image i,
/// counting from 0, is i + k * set.size(), so that a repeated image is augmented anew each time.
[[nodiscard]] std::vector<Index> epoch_order(const ImageSet& set, Sampling sampling,
                                             std::uint64_t seed, Index epoch);

}  // namespace residua
