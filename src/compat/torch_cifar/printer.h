#pragma once

#include "compat/script.h"
#include "report/event_file.h"

namespace residua::compat::torch_cifar {

/// Turns rank 0's events into the tool's lines and summaries. Of each progress bar it prints the
/// last state.
class Printer {
 public:
  explicit Printer(const Log& log) : log_(log) {}

  void print_layers(const Network& network) const;
  void print_time() const;

  void operator()(const event::TrainingStarted& started);
  void operator()(const event::StepFinished& step);
  void operator()(const event::EpochFinished& epoch);
  void operator()(const auto& /*other*/) {}

 private:
  const Log& log_;
  std::unique_ptr<EventFile> summaries_;
  Index epochs_ = 0;
  Index steps_ = 0;
  double seconds_ = 0;
  Stopwatch clock_;
};

}  // namespace residua::compat::torch_cifar
