#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "base/json.h"
#include "base/stopwatch.h"

namespace residua {

/// The last word of every rank, on rank 0. Any thread may use it.
class Board {
 public:
  /// `hosts` are by rank.
  Board(const std::vector<std::string>& hosts, double interval_seconds);

  /// A JSON object with any of "node", "times" and "job".
  void take(int rank, const std::string& bulletin);
  [[nodiscard]] bool heard_from_all() const;
  /// What /api/status gives. docs/monitor.md lists the keys, which are a contract.
  [[nodiscard]] Json status() const;

 private:
  using History = std::map<std::string, std::deque<Json>>;

  struct Voice {
    std::string host;
    /// Of a host's first rank, all that host's ranks.
    std::vector<std::size_t> neighbours = {};
    Json last = {};
    Stopwatch silence = {};
    History history = {};
  };

  [[nodiscard]] bool is_stale(const Voice& voice) const;
  [[nodiscard]] Json node_status(const Voice& voice) const;
  [[nodiscard]] Json job_status() const;

  double interval_;
  mutable std::mutex mutex_;
  std::vector<Voice> voices_;
};

}  // namespace residua
