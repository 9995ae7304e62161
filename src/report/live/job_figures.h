#pragma once

#include <mutex>

#include "base/json.h"
#include "base/stopwatch.h"
#include "engine/events.h"

namespace residua {

/// What a rank's loop has done since it was last asked. The loop shares its lock only with the
/// thread that asks, and never with one that serves a client.
class JobFigures {
 public:
  void begin(const char* command, const RunSummary& run, Index steps, Index steps_done);
  void count(const event::StepFinished& step, bool with_accuracy);
  void note_scores(const Scores& scores);

  /// Adds "times" to a bulletin, and for the leader "job", once the work has begun.
  void report(Json& bulletin, bool leader);

 private:
  std::mutex mutex_;
  Json job_;
  Json times_;
  Stopwatch since_step_;
  double step_seconds_ = 0;
  /// Sums over the steps since the last report.
  struct {
    double steps = 0;
    double loss = 0;
    std::optional<double> top1;
    RankTimes times;
    event::StepFinished last;
  } recent_;
};

}  // namespace residua
