#pragma once

#include "train/setup.h"

namespace residua {

/// Fails on every rank unless all have the same version, command, kind of device, options and data.
void check_ranks_agree(const RunSetup& setup);

}  // namespace residua
