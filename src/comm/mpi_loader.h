#pragma once

#include "comm/launch_environment.h"
#include "comm/mpi/table.h"

namespace residua {

/// Loads, for good, a site's own module if there is one, and otherwise the launcher's MPI library
/// and our module for its family.
[[nodiscard]] const ResiduaMpi& load_mpi(const LaunchEnvironment& launch);

}  // namespace residua
