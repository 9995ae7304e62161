// Turns diagnose's evidence into a verdict, with reasons, for each device, each node and the job.
// Judging measures nothing and calls no other rank, so the same code serves during a run, for one
// rank's file, and for the files that a lost job has left.
//
// Wrong arithmetic or a missing GPU fails outright. A speed fails only if its whole confidence
// interval lies beyond the tolerance, and passes only if none of it does. Anything between is
// inconclusive, so that noise neither condemns a good node nor accepts a slow one. A finding's
// verdict can only get worse as reasons are added, and no verdict is better than those of its
// parts: a node has that of its worst device, and the job that of its worst node.
#pragma once

#include "diagnose/baseline.h"
#include "diagnose/finding.h"

namespace residua {

struct Expectations {
  double tolerance = 0.1;
  std::optional<Index> gpus = {};
  std::optional<Baseline> baseline = {};
  /// The user asked for CPUs, so GPUs that go untested are no cause for doubt.
  bool only_cpus = false;
  /// The evidence is one rank's of several, so GPUs that it has not tested are the others' concern.
  bool of_one_rank = false;

  /// A bandwidth varies more than a device's speed, and its faults cost half or more.
  [[nodiscard]] double bandwidth_tolerance() const { return std::max(tolerance, 0.25); }
};

struct DeviceFinding : Finding {
  /// The device's speed with the rest of its node idle.
  Figure images_per_second;
  std::optional<Change> against_peers;
  std::optional<Change> with_node_against_peers;
  std::optional<Change> against_baseline;
};

struct NodeFinding : Finding {
  /// The total speed of the node's devices when all are busy, and that as a share of the sum of
  /// their speeds alone.
  Figure images_per_second;
  Figure efficiency;
  /// The positions of its devices in Diagnosis::devices.
  std::vector<std::size_t> devices;
};

struct Diagnosis {
  ClusterEvidence evidence;
  Expectations expectations;
  /// These are in the order of `evidence.devices`.
  std::vector<DeviceFinding> devices = {};
  std::vector<NodeFinding> nodes = {};
  /// This holds the reasons that concern no single node.
  Finding job = {"the job"};
  /// The speed of all ranks as one job, as a share of the sum of their speeds alone.
  Figure scaling_efficiency = {};
  Verdict verdict = Verdict::pass;
  /// The folder that holds each rank's own result.
  std::string folder = {};
};

/// Judges whatever evidence there is, which must cover at least one device.
[[nodiscard]] Diagnosis judge(ClusterEvidence evidence, const Expectations& expectations);

/// Fails each rank that got the same GPU as an earlier one, as happens on a node with too few.
void fail_shared_gpus(std::vector<Evidence>& devices);

/// Does the part of judge() that concerns single devices.
[[nodiscard]] std::vector<DeviceFinding> judge_devices(const std::vector<Evidence>& devices,
                                                       const Expectations& expectations);
/// Does the part that concerns the readings of health and the bandwidths.
void judge_health(Diagnosis& diagnosis);
/// Does the part that concerns the links between nodes.
void judge_network(Diagnosis& diagnosis);

}  // namespace residua
