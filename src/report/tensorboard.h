#pragma once

#include "train/events.h"

namespace residua {

/// Passes events on, and writes them as a TensorBoard event file: into `folder`, or if that is
/// empty into the run's own.
[[nodiscard]] EventSink with_tensorboard(EventSink next, std::filesystem::path folder = {});

}  // namespace residua
