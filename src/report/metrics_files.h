#pragma once

#include "engine/events.h"

namespace residua {

/// Returns a sink that writes a training run's metrics.jsonl, confusion.json and TensorBoard events
/// into the run's folder, and then passes each event on. A run without a folder writes nothing.
[[nodiscard]] EventSink with_metrics_files(EventSink next);

}  // namespace residua
