#pragma once

#include <cstdio>
#include <string>

#include "base/stopwatch.h"
#include "engine/events.h"

namespace residua {

/// Returns the lines that say what is trained on what, and how the data was read.
[[nodiscard]] std::string training_heading(const event::TrainingStarted& started);

/// Shows events to a person: a progress bar on a terminal, and plain lines in a log.
class Console {
 public:
  /// Warnings go to standard error, whatever `stream` is. Ranks other than 0 print only the
  /// warnings that concern them alone.
  explicit Console(std::FILE* stream, int rank = 0);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { erase_bar(); }

  /// From now on it prints nothing, not even warnings.
  void silence() { silent_ = true; }
  void print(std::string_view text);
  /// The sink must not outlive the console.
  [[nodiscard]] EventSink sink();

 private:
  void show(const event::Warning& warning);
  void show(const event::Progress& progress);
  void show(const event::TrainingStarted& started);
  void show(const event::StepFinished& step);
  void show(const event::EpochFinished& epoch);
  void show(const event::Scored& scored);
  static void show(const auto& /*other*/) {}
  void show_bar(std::string_view line);
  void erase_bar();

  std::FILE* stream_;
  int rank_;
  bool on_terminal_;
  bool silent_ = false;
  bool bar_shown_ = false;
  event::TrainingStarted run_;
  Stopwatch since_start_;
  Stopwatch since_shown_;
  /// These are sums over the steps since progress was last shown.
  struct {
    Index steps = 0;
    double loss = 0;
    double seconds = 0;
  } recent_;
};

}  // namespace residua
