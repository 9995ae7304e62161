#pragma once

#include <memory>

#include "backend/backend.h"

namespace residua {

/// Makes the back end that runs oneDNN's kernels and ours on the threads of base/parallel.h. Unless
/// it is `deterministic`, it chooses between the two by timing them.
[[nodiscard]] std::unique_ptr<Backend> make_cpu_backend(bool deterministic = true);

}  // namespace residua
