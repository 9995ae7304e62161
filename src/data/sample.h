#pragma once

#include "data/image_set.h"

namespace residua {

/// Returns 6,000 training and 1,000 validation images of Fashion-MNIST, built into the library.
[[nodiscard]] Splits bundled_sample();

}  // namespace residua
