// Makes up the evidence of a cluster, with the noise of a real one.
#pragma once

#include "base/random.h"
#include "diagnose/judgement.h"

namespace residua::testing {

class SimulatedCluster {
 public:
  static constexpr int ranks_per_node = 4;

  /// Sound devices differ by 1.5% (standard deviation), and their bandwidths by 4%.
  SimulatedCluster(int ranks, bool gpus, std::uint64_t seed);

  /// Times rounds as diagnose does, from 5 up to 20 while a verdict is open, and judges.
  [[nodiscard]] Diagnosis diagnose(const Expectations& expectations = {});

  /// Returns that many different numbers below `count`.
  [[nodiscard]] std::vector<int> choose(int wanted, int count);
  /// Calls `change` for each device of a node.
  void on_node(int node, const std::function<void(Evidence&)>& change);
  void slow_links_of(int node, double share);

  Random random;
  ClusterEvidence evidence;
  /// Each device's true speed.
  std::vector<double> speeds;

 private:
  [[nodiscard]] double varied(double value, double deviation);
  [[nodiscard]] std::vector<double> samples_of(double typical, double deviation);
  void add_device(int rank, int ranks);
  void add_round();

  bool gpus_;
};

}  // namespace residua::testing
