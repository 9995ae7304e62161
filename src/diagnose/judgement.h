#pragma once

#include "diagnose/baseline.h"

namespace residua {

struct Expectations {
  double tolerance = 0.1;
  std::optional<Index> gpus = {};
  std::optional<Baseline> baseline = {};
  /// The user asked for them, so it is no surprise that no GPU is tested.
  bool only_cpus = false;
};

struct Finding {
  /// As in "node12 GPU 2".
  std::string subject;
  Verdict verdict = Verdict::pass;
  std::vector<std::string> reasons = {};

  void add(Verdict found, std::string reason) {
    verdict = worse_of(verdict, found);
    reasons.push_back(std::move(reason));
  }
};

struct DeviceFinding : Finding {
  /// Alone on its node.
  Figure images_per_second;
  std::optional<Change> against_peers;
  std::optional<Change> with_node_against_peers;
  std::optional<Change> against_baseline;
};

struct NodeFinding : Finding {
  /// Its devices' speed when all are busy, and as a share of their speeds alone.
  Figure images_per_second;
  Figure efficiency;
};

struct Diagnosis {
  ClusterEvidence evidence;
  Expectations expectations;
  /// One for each of the evidence's.
  std::vector<DeviceFinding> devices = {};
  std::vector<NodeFinding> nodes = {};
  /// What belongs to no one node.
  Finding job = {"the job"};
  /// All ranks as one job, as a share of their speeds alone.
  Figure scaling_efficiency = {};
  Verdict verdict = Verdict::pass;
  /// Where the nodes' own results are.
  std::string folder = {};
};

/// It takes whatever evidence there is, and so also serves in mid-run and for one rank's own.
[[nodiscard]] Diagnosis judge(ClusterEvidence evidence, const Expectations& expectations);

// Its parts.
[[nodiscard]] std::vector<DeviceFinding> judge_devices(const std::vector<Evidence>& devices,
                                                       const Expectations& expectations);
/// Adds a reason to `finding` unless the change passes. `peer` is such as "its peers".
void judge_speed(Finding& finding, const Change& change, double tolerance, const std::string& peer,
                 const std::string& clues = {});

}  // namespace residua
