#pragma once

#include <memory>

#include "comm/rank_session.h"
#include "config/request.h"
#include "report/console.h"

namespace residua {

class Board;
class LiveServer;
class Ticker;

/// Gathers every node's readings and every rank's times on rank 0, and serves them under --serve.
/// The view does nothing unless --serve is given or the command is monitor.
class LiveView {
 public:
  /// All ranks must construct the view together. Rank 0 prints how to reach the page.
  LiveView(const Request& request, RankSession& ranks, Console& console);
  LiveView(const LiveView&) = delete;
  LiveView& operator=(const LiveView&) = delete;
  ~LiveView();

  /// Returns a sink that shows a training run's events and passes them on. The sink must not
  /// outlive the view.
  [[nodiscard]] EventSink following(EventSink next);
  /// A benchmark has no events of its own, and reports through these two.
  void begin_benchmark(const RunSummary& run, Index steps);
  void count_benchmark_step(const event::StepFinished& step);

  /// Returns how to reach the page, or nothing unless this rank serves it.
  [[nodiscard]] std::string directions() const;
  [[nodiscard]] double interval_seconds() const { return interval_; }
  /// Only rank 0 has a board.
  [[nodiscard]] const Board& board() const { return *board_; }

 private:
  class JobFigures;

  void start_reporting();

  World& world_;
  Mailbox& mailbox_;
  double interval_;
  bool with_accuracy_;
  std::unique_ptr<JobFigures> figures_;
  std::unique_ptr<Board> board_;
  std::unique_ptr<LiveServer> server_;
  std::unique_ptr<Ticker> ticker_;
};

}  // namespace residua
