#pragma once

#include "data/image/image.h"
#include "graph/batch.h"

namespace residua {

/// Lays a batch's images out in a grid, row by row. Small ones are enlarged without smoothing.
[[nodiscard]] Image contact_sheet(const Batch& batch);

}  // namespace residua
