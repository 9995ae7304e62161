#pragma once

#include "base/random.h"
#include "data/augment/augmentation.h"
#include "data/image/image.h"
#include "graph/batch.h"

namespace residua {

/// Applies to a cropped image what varies it alone. Erasing paints with the mean colour, which the
/// network sees as zero.
void distort(const Canvas& canvas, const Augmentation& augmentation,
             const PixelStatistics& statistics, Random& random);

}  // namespace residua
