#pragma once

#include <memory>

#include "backend/backend.h"

namespace residua {

/// Makes the back end that runs oneDNN's kernels and ours on the threads of base/parallel.h. It
/// chooses between them by rules, and times nothing.
[[nodiscard]] std::unique_ptr<Backend> make_cpu_backend();

}  // namespace residua
