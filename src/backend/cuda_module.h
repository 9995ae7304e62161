#pragma once

#include "backend/registry.h"

namespace residua {

/// The table that libresidua-cuda12.so and libresidua-cuda13.so export. They are loaded on demand,
/// so that one installation also runs where there is no CUDA.
struct CudaModule {
  /// The other members are C++, so they are used only if this is the program's own version.
  const char* version;
  decltype(BackendEntry::open) open;
  decltype(BackendEntry::open_described) open_described;
  decltype(BackendEntry::planner) planner;
  decltype(BackendEntry::count) count;
};

}  // namespace residua
