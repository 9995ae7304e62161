#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "base/stopwatch.h"

namespace residua {

/// Spans of time from any thread, for a trace viewer. It keeps the first 100,000.
class Timeline {
 public:
  enum class Track { steps, input, communication };

  /// Records a span that ends now. `name` must be a literal that needs no escaping.
  void record(Track track, const char* name, double seconds);

  /// As Chrome's trace events, each followed by a comma.
  [[nodiscard]] std::string as_events(int process) const;

 private:
  struct Span {
    Track track;
    const char* name;
    double end;
    double seconds;
  };

  Stopwatch clock_;
  mutable std::mutex mutex_;
  std::vector<Span> spans_;
};

}  // namespace residua
