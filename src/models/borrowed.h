#pragma once

#include "models/catalog.h"

namespace residua {

/// The networks of the tools that Residua stands in for, with their paddings, batch norms and first
/// weights.
[[nodiscard]] std::vector<Model> borrowed_models();

}  // namespace residua
