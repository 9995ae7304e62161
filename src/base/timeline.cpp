#include "base/timeline.h"

#include <fmt/format.h>

namespace residua {

void Timeline::record(Track track, const char* name, double seconds) {
  constexpr std::size_t most = 100'000;
  const double now = clock_.seconds();
  const std::scoped_lock lock(mutex_);
  if (spans_.size() < most) spans_.push_back({track, name, now, seconds});
}

std::string Timeline::as_events(int process) const {
  std::string events;
  int track = 0;
  for (const char* name : {"compute", "input", "communication"}) {
    events +=
        fmt::format(R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"{}"}}}},)"
                    "\n",
                    process, track++, name);
  }
  const std::scoped_lock lock(mutex_);
  for (const Span& span : spans_) {
    events += fmt::format(R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{:.1f},"dur":{:.1f}}},)"
                          "\n",
                          span.name, process, static_cast<int>(span.track),
                          1e6 * (span.end - span.seconds), 1e6 * span.seconds);
  }
  return events;
}

}  // namespace residua
