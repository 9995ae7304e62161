#pragma once

#include <memory>

#include "backend/backend.h"

namespace residua {

/// oneDNN's convolutions and our own vector kernels, on the threads of base/parallel.h.
[[nodiscard]] std::unique_ptr<Backend> make_cpu_backend(bool deterministic = true);

}  // namespace residua
