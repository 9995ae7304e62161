#pragma once

#include "residua/commands.h"
#include "train/input.h"

namespace residua {

/// Checks the types and shapes of a call's arrays. The result refers to their elements.
[[nodiscard]] GivenArrays borrow_arrays(const commands::Call& call);

}  // namespace residua
