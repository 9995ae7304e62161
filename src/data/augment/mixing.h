#pragma once

#include "base/random.h"
#include "data/augment/augmentation.h"
#include "data/image/image.h"

namespace residua {

/// Mixes two images of one shape into each other, by mixup (Zhang et al. 2018) or cutmix (Yun et
/// al. 2019); given both, by either. Returns the share that each now has of the other.
[[nodiscard]] float mix_pair(const Canvas& first, const Canvas& second,
                             const Augmentation& augmentation, Random random);

}  // namespace residua
