#pragma once

#include "compat/script.h"
#include "report/event_file.h"

namespace residua::compat {

/// What a tool calls its accuracies. An empty name leaves one out.
struct MetricNames {
  std::string top1;
  std::string top5;
};

using Metrics = std::vector<std::pair<std::string, double>>;

[[nodiscard]] Metrics metrics_of(const MetricNames& names, double loss, Hits accuracy);

/// Writes the lines and TensorBoard summaries that Keras's fit() gives for each epoch.
class KerasLog {
 public:
  /// A null `log` prints nothing.
  KerasLog(const Log* log, MetricNames names, std::optional<std::string> tensorboard);

  /// Returns the time that the epochs so far took, with their validation.
  [[nodiscard]] double seconds() const { return seconds_; }
  /// Returns the last step's weight-decay loss, which Keras adds to the validation loss too.
  [[nodiscard]] double decay_loss() const { return decay_loss_; }

  void operator()(const event::TrainingStarted& started);
  void operator()(const event::StepFinished& step);
  void operator()(const event::EpochFinished& epoch);
  void operator()(const auto& /*other*/) {}

 private:
  void open_epoch(Index number);

  const Log* log_;
  MetricNames names_;
  std::optional<std::string> tensorboard_;
  std::unique_ptr<EventFile> training_;
  std::unique_ptr<EventFile> validation_;
  Index epochs_ = 0;
  Index steps_ = 0;
  double decay_loss_ = 0;
  double seconds_ = 0;
  Stopwatch epoch_clock_;
};

}  // namespace residua::compat
