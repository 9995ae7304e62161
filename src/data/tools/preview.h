#pragma once

#include "base/files.h"
#include "data/image/image.h"
#include "graph/batch.h"

namespace residua {

/// Lays a batch's images out in a grid, row by row. Small ones are enlarged without smoothing.
[[nodiscard]] Image contact_sheet(const Batch& batch);

/// Tells a contact sheet that was saved as PNG from any other file, such as a photo.
[[nodiscard]] bool is_contact_sheet(const InputFile& file);

}  // namespace residua
