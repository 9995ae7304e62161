#pragma once

#include <memory>

#include "comm/rank_session.h"
#include "config/request.h"
#include "report/console.h"

namespace residua {

class Board;
class JobFigures;
class LiveServer;
class Ticker;

/// Gathers every node's readings and every rank's times on rank 0, and serves them under --serve.
/// Without that it does nothing, unless the command is monitor.
class LiveView {
 public:
  /// Collective. It says on `console` how to reach the page.
  LiveView(const Request& request, RankSession& ranks, Console& console);
  LiveView(const LiveView&) = delete;
  LiveView& operator=(const LiveView&) = delete;
  ~LiveView();

  /// Returns a sink that shows a training run's events and passes them on. It must not outlive
  /// this.
  [[nodiscard]] EventSink following(EventSink next);
  /// A benchmark has no events of its own, and reports through these two.
  void begin_benchmark(const RunSummary& run, Index steps);
  void count_benchmark_step(const event::StepFinished& step);

  /// Empty unless this rank serves.
  [[nodiscard]] std::string directions() const;
  [[nodiscard]] double interval_seconds() const { return interval_; }
  /// On rank 0 alone.
  [[nodiscard]] const Board& board() const { return *board_; }

 private:
  void start_reporting();

  World& world_;
  Mailbox& mailbox_;
  double interval_;
  bool with_accuracy_;
  std::shared_ptr<JobFigures> figures_;
  std::unique_ptr<Board> board_;
  std::unique_ptr<LiveServer> server_;
  std::unique_ptr<Ticker> ticker_;
};

}  // namespace residua
