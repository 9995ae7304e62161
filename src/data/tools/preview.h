#pragma once

#include "data/image/image.h"
#include "graph/batch.h"

namespace residua {

/// A batch's images in a grid, row by row. Small ones are enlarged without smoothing.
[[nodiscard]] Image contact_sheet(const Batch& batch);

}  // namespace residua
