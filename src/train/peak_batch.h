#pragma once

#include "train/job.h"

namespace residua {

/// What --batch-size auto takes: a batch past which the device gains no more speed, or else the
/// largest round one that fits on every rank and in the data. It is collective, and times nothing.
[[nodiscard]] Index peak_batch_size(const Job& job);

}  // namespace residua
