#pragma once

#include <memory>

#include "bench/benchmark.h"
#include "report/console.h"

namespace residua {

class Board;
class JobFigures;
class LiveServer;
class Ticker;

/// Gathers every node's readings and every rank's times on rank 0, and serves them under --serve.
/// Without that it does nothing, unless the task is to monitor.
class LiveView {
 public:
  /// Collective. It says on `console` how to reach the page.
  LiveView(const RunConfig& config, Task task, World& world, Console& console);
  LiveView(const LiveView&) = delete;
  LiveView& operator=(const LiveView&) = delete;
  ~LiveView();

  // Each of these must not outlive the view.
  /// Passes a training run's events on.
  [[nodiscard]] EventSink following(EventSink next);
  [[nodiscard]] BenchObserver following(const Job& benchmark);

  /// Empty unless this rank serves.
  [[nodiscard]] std::string directions() const;
  [[nodiscard]] double interval_seconds() const { return interval_; }
  /// On rank 0 alone.
  [[nodiscard]] const Board& board() const { return *board_; }

 private:
  void start_reporting();

  World& world_;
  double interval_;
  bool with_accuracy_;
  std::shared_ptr<JobFigures> figures_;
  std::unique_ptr<Board> board_;
  std::unique_ptr<LiveServer> server_;
  std::unique_ptr<Ticker> ticker_;
};

}  // namespace residua
