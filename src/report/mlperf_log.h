// Writes a training's events in the format of MLPerf's mllog library, for the tools that read it.
// The log has none of the `submission_` keys, because a run of Residua is no MLPerf result.
#pragma once

#include "comm/world.h"
#include "config/request.h"
#include "train/outcome.h"

namespace residua {

/// The log of one training run, which rank 0 writes to the file that --mllog names. Without that
/// flag, and on the other ranks, nothing is written.
class MlperfLog {
 public:
  MlperfLog(const Request& request, const World& world);

  /// Returns a sink that logs each event and hands it on. The log must outlive it.
  [[nodiscard]] EventSink following(EventSink next);
  /// Call this before training starts.
  void describe(const RunSettings& settings) { settings_ = settings; }
  void finish(const TrainingOutcome& outcome);

  void operator()(const event::TrainingStarted& started);
  void operator()(const event::StepFinished& step);
  void operator()(const event::ScoringStarted& scoring);
  void operator()(const event::Scored& scored);
  void operator()(const event::EpochFinished& epoch);
  void operator()(const auto& /*other*/) {}

 private:
  std::string file_;
  RunSettings settings_;
  double created_at_;
  bool has_started_ = false;
  /// The epoch of the last step, and whether its end is yet to be logged.
  Index epoch_ = 0;
  bool epoch_is_open_ = false;
};

}  // namespace residua
