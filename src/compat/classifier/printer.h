#pragma once

#include "compat/keras_log.h"

namespace residua::compat::classifier {

struct LogStyle {
  /// Otherwise rank 0 prints for all.
  bool every_rank_prints = false;
  /// Of one of the tool's processes.
  Index process_batch = 0;
  /// Zero for no TimeHistory.
  Index log_steps = 0;
  MetricNames metrics = {};
  std::optional<std::string> tensorboard = {};
};

/// Turns one rank's events into the tool's lines and summaries.
class Printer {
 public:
  Printer(const Session& session, LogStyle style);

  void hear(const Event& happened);
  void print_stats(const TrainingOutcome& outcome) const;

 private:
  /// As absl's logging writes it.
  void info(const char* place, const std::string& text) const;

  const Log* log_;
  LogStyle style_;
  KerasLog keras_;
  /// Of this start.
  Index steps_ = 0;
  Index logged_steps_ = 0;
  Stopwatch since_logged_;
  Words timestamps_;
};

}  // namespace residua::compat::classifier
