#pragma once

#include "engine/events.h"

namespace residua {

/// Passes events on, and writes them as a TensorBoard event file in the run's folder.
[[nodiscard]] EventSink with_tensorboard(EventSink next);

}  // namespace residua
