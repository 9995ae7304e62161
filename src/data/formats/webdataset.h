#pragma once

#include "data/formats/shards.h"

namespace residua {

/// Opens tar files in which an image and its label, as in 17.jpg and 17.cls, follow each other.
[[nodiscard]] ImageSet read_webdataset(const Paths& shards, const Notices& notices);

}  // namespace residua
