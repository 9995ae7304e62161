#pragma once

#include "base/random.h"
#include "data/augment/augmentation.h"
#include "data/image/preprocessing.h"

namespace residua {

/// The part of an upright `height` x `width` image that becomes the input.
[[nodiscard]] Crop draw_crop(Index height, Index width, const Preprocessing& target,
                             const Augmentation& augmentation, Random& random);

}  // namespace residua
