#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "telemetry/readings.h"

namespace residua {

/// Returns the "node" part of a bulletin.
[[nodiscard]] Json node_json(const NodeReading& node);

/// Keeps, on rank 0, the latest bulletin of every rank and a short history of its figures. A
/// bulletin is what a rank reports at each interval: a JSON object with any of "node" (its
/// sensors), "times" (where its steps went) and "job" (the run's progress). Any thread may use the
/// board.
class Board {
 public:
  /// `hosts` has each rank's host name.
  Board(const std::vector<std::string>& hosts, double interval_seconds);
  ~Board();

  void receive(int rank, const std::string& bulletin);
  [[nodiscard]] bool heard_from_all() const;
  /// Returns what /api/status serves.
  [[nodiscard]] Json status() const;

 private:
  struct RankState;

  [[nodiscard]] bool is_stale(const RankState& state) const;
  [[nodiscard]] Json node_status(const RankState& first) const;
  [[nodiscard]] Json job_status() const;

  double interval_;
  mutable std::mutex mutex_;
  std::vector<RankState> ranks_;
};

}  // namespace residua
