#include "comm/timeline.h"

#include <fmt/format.h>

#include <mutex>
#include <optional>
#include <utility>

#include "base/stopwatch.h"
#include "base/text.h"

namespace residua {
namespace {

struct TimelineSpan {
  Track track;
  const char* name;
  double end;
  double seconds;
};

struct {
  std::mutex mutex;
  /// This is empty unless the timeline is recording.
  std::optional<Stopwatch> clock;
  std::vector<TimelineSpan> spans;
} timeline;

/// Stops recording, and returns the spans as Chrome's trace events, each followed by a comma.
std::string take_events(int process) {
  std::string events;
  int track = 0;
  for (const char* name : {"compute", "input", "communication"}) {
    events +=
        fmt::format(R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"{}"}}}},)"
                    "\n",
                    process, track++, name);
  }
  const std::scoped_lock lock(timeline.mutex);
  timeline.clock.reset();
  for (const TimelineSpan& span : std::exchange(timeline.spans, {})) {
    events += fmt::format(R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{:.1f},"dur":{:.1f}}},)"
                          "\n",
                          span.name, process, static_cast<int>(span.track),
                          1e6 * (span.end - span.seconds), 1e6 * span.seconds);
  }
  return events;
}

}  // namespace

void start_timeline(World& world) {
  world.barrier();
  const std::scoped_lock lock(timeline.mutex);
  timeline.spans.clear();
  timeline.clock.emplace();
}

void record_span(Track track, const char* name, double seconds) {
  constexpr std::size_t max_spans = 100'000;
  const std::scoped_lock lock(timeline.mutex);
  if (timeline.clock && timeline.spans.size() < max_spans)
    timeline.spans.push_back({track, name, timeline.clock->seconds(), seconds});
}

std::string gather_timelines(World& world) {
  // All ranks' events together may be large, so they travel in pieces that only rank 0 keeps.
  constexpr std::size_t piece = std::size_t{256} << 10U;
  const std::string own = take_events(world.rank());
  std::vector<std::string> events(world.size());
  for (std::size_t at = 0, arrived = 1; arrived > 0; at += piece) {
    const std::vector<std::string> pieces =
        world.gather(own.substr(std::min(at, own.size()), piece));
    arrived = 0;
    for (int rank = 0; rank < world.size(); ++rank) {
      arrived += pieces[rank].size();
      if (world.leads()) events[rank] += pieces[rank];
    }
  }
  for (int rank = 0; rank < world.size(); ++rank) {
    std::string host = printable(world.hosts()[rank]);
    std::erase_if(host, [](char letter) { return letter == '"' || letter == '\\'; });
    events[rank] += fmt::format(
        R"({{"ph":"M","name":"process_name","pid":{0},"args":{{"name":"rank {0} on {1}"}}}})", rank,
        host);
  }
  return fmt::format("{{\"schema_version\":1,\"traceEvents\":[\n{}\n]}}\n", join(events, ",\n"));
}

}  // namespace residua
