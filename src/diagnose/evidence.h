#pragma once

#include "base/json.h"
#include "telemetry/readings.h"

namespace residua {

/// What is timed on every device.
struct Workload {
  std::string model;
  Index batch_size = 0;
  Index image_size = 0;
  std::string precision;

  bool operator==(const Workload&) const = default;
};

inline constexpr const char* last_phase = "done";

/// All that has been found out about one rank's device. Speeds are in images a second.
struct Evidence {
  Index rank = 0;
  Index ranks = 1;
  std::string host;
  std::string job;
  /// When it began.
  double time = 0;
  /// Those that it has entered since its own check. The last is `last_phase` if it came through.
  std::vector<std::string> phases;

  /// As in "GPU 2".
  std::string label;
  std::string device;
  std::string device_name;
  std::string device_uuid;
  Index threads = 0;
  /// Its node's ranks compute on more threads than there are processors.
  bool crowded = false;
  std::map<std::string, std::string> libraries;
  Workload workload;

  /// Why it is unusable, or what it computed wrongly.
  std::vector<std::string> failures;
  /// The flags were at fault, unless other ranks ran with them.
  bool refused = false;
  /// Of the weights after two steps that are the same everywhere.
  std::string checksum;

  /// Of the whole node.
  Index working_gpus = 0;
  std::vector<std::string> gpu_failures;
  std::vector<std::string> driver_problems;

  /// Before MPI started, alone on its node.
  std::vector<double> own;
  /// One for each round: alone on its node, and with the node's other devices busy.
  std::vector<double> alone;
  std::vector<double> with_node;
  /// One after another, under --duration.
  std::vector<double> soak;

  /// What the sensors said while it was timed.
  std::set<std::string> throttling;
  Figure peak_celsius;
  /// The share of its time alone in which a CPU rank's first thread was running.
  Figure running_share;

  [[nodiscard]] bool can_train_with(const Evidence& other) const {
    return device == other.device && workload == other.workload;
  }
};

[[nodiscard]] Json evidence_json(const Evidence& evidence);
[[nodiscard]] Evidence evidence_from(const Json& json);

/// The all-reduce between the first ranks of two nodes.
struct LinkTiming {
  std::string host;
  std::string other_host;
  double latency_seconds = 0;
  /// For each of several large messages.
  std::vector<double> bytes_per_second = {};
  bool sums_right = true;
};

/// A benchmark of all ranks as one job.
struct JointRun {
  double images_per_second = 0;
  std::vector<double> step_seconds;
  /// By rank, of a mean step.
  std::vector<double> input_seconds;
  std::vector<std::string> failures;
};

struct ClusterEvidence {
  /// By rank. Those of a lost job may have gaps.
  std::vector<Evidence> devices;
  std::vector<LinkTiming> links = {};
  std::optional<JointRun> together = {};
  std::optional<JointRun> with_input = {};
  /// Where a job that was lost had got to, or that is still running has.
  std::optional<std::string> unfinished_phase = {};
};

}  // namespace residua
