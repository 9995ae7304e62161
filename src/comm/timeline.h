// The timeline behind --trace. A process has one, to which any thread may add spans of time.
#pragma once

#include "comm/world.h"

namespace residua {

enum class Track { steps, input, communication };

/// Starts recording at the same moment on every rank. It is collective.
void start_timeline(World& world);

/// Records a span that ends now, if the timeline has been started and holds fewer than 100,000.
/// `name` must be a literal that needs no escaping in JSON.
void record_span(Track track, const char* name, double seconds);

/// Stops recording, and gives rank 0 every rank's spans in Chrome's trace format. It is collective.
[[nodiscard]] std::string gather_timelines(World& world);

}  // namespace residua
