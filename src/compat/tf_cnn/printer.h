#pragma once

#include "compat/tf_cnn/translate.h"
#include "report/event_file.h"

namespace residua::compat::tf_cnn {

/// The three figures of the tool's step line, in images a second over all timed steps so far.
struct Speed {
  double mean;
  double uncertainty;
  double jitter;
};

/// Computes the figures as the tool does. In the mean, each step's time weighs 1 - `ewma` times as
/// much as the next one's.
[[nodiscard]] Speed speed_of(const std::vector<double>& step_seconds, double batch, double ewma);

/// Turns one rank's events into the tool's lines and TensorBoard summaries.
class Printer {
 public:
  Printer(const Plan& plan, const NativeRun& native) : plan_(plan), native_(native) {}

  void print_heading() const;
  /// Starts the warm-up, which is cut short if need be to leave one of `steps` to time.
  void begin(Index steps);
  void after_step(double seconds, double loss, Hits accuracy);
  void print_total() const;
  void print_loaded(const std::string& file) const;
  void begin_scoring();
  void print_scores(Index step, const Scores& scores);
  void print_scoring_total() const;

  void operator()(const event::TrainingStarted& started);
  void operator()(const event::StepFinished& step);
  void operator()(const event::ScoringStarted& scoring);
  void operator()(const event::BatchScored& batch);
  void operator()(const event::Scored& scored);
  void operator()(const auto& /*other*/) {}

 private:
  void say(const std::string& line) const;
  void end_warmup();
  void print_rate(double images_per_second) const;

  const Plan& plan_;
  const NativeRun& native_;
  Index warmup_left_ = 0;
  Index last_step_ = 0;
  std::vector<double> step_seconds_;
  Stopwatch loop_;
  double loop_seconds_ = 0;
  Stopwatch scoring_;
  Stopwatch window_;
  Index scored_batches_ = 0;
  std::unique_ptr<EventFile> summaries_;
  std::unique_ptr<EventFile> scores_;
};

}  // namespace residua::compat::tf_cnn
