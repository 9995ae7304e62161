#pragma once

#include "compat/keras_log.h"

namespace residua::compat::resnet_n {

struct LogStyle {
  /// resnet_ctl.py's, rather than Keras's.
  bool own_loop = false;
  Index display_every = 1;
  std::optional<std::string> tensorboard = {};
};

/// Turns rank 0's events into the tool's lines and summaries.
class Printer {
 public:
  Printer(const Log& log, LogStyle style);

  void hear(const Event& happened);

  void operator()(const event::TrainingStarted& started);
  void operator()(const event::StepFinished& step);
  void operator()(const event::EpochFinished& epoch);
  void operator()(const event::CheckpointSaved& saved);
  void operator()(const auto& /*other*/) {}

 private:
  const Log& log_;
  LogStyle style_;
  KerasLog keras_;
  std::unique_ptr<EventFile> summaries_;
  Index global_batch_ = 0;
  Index shown_step_ = 0;
  Index closed_epochs_ = 0;
  Stopwatch since_shown_;
  Stopwatch epoch_clock_;
  double training_seconds_ = 0;
};

}  // namespace residua::compat::resnet_n
