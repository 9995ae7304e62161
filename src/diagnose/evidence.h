// What diagnose measures. Evidence holds no verdicts, so that what a lost job has saved can be
// judged later, and against other expectations.
#pragma once

#include "base/json_fwd.h"
#include "telemetry/health.h"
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

/// The all-reduce between the first ranks of two nodes.
struct LinkTiming {
  std::string host;
  std::string other_host;
  double latency_seconds = 0;
  /// The bandwidth of each of several large messages.
  std::vector<double> bytes_per_second = {};
  bool sums_right = true;
};

/// A benchmark of all ranks as one job.
struct JointRun {
  double images_per_second = 0;
  std::vector<double> step_seconds;
  /// How long each rank waited for input in a mean step.
  std::vector<double> input_seconds;
  std::vector<std::string> failures;
};

// These name the bandwidths of a device, also as JSON keys.
namespace bandwidth {
inline constexpr const char* memory = "memory";
inline constexpr const char* upload = "host_to_device";
/// These are the all-reduces with the two neighbouring GPUs of the same node, the faster first. In
/// a node of two GPUs there is only the first.
inline constexpr const char* peer = "peer";
inline constexpr const char* slower_peer = "slower_peer";
}  // namespace bandwidth

/// All that has been found out about one rank's device. Speeds are in images a second.
struct Evidence {
  Index rank = 0;
  Index ranks = 1;
  std::string host;
  /// This tells one start of the ranks from another, even within one batch job.
  std::string job;
  /// The batch system's number for the job, or empty outside one.
  std::string job_id;
  std::string commit;
  /// When the rank began, in seconds since 1970.
  double time = 0;
  /// The phases that the rank has entered since its own check. The last is `last_phase` if it
  /// finished.
  std::vector<std::string> phases;

  /// What reports call the device within its node, as in "GPU 2".
  std::string label;
  /// The back end's name, as --device takes it.
  std::string device;
  /// The maker of the GPUs that the back end drives, or empty if it takes any.
  std::string maker;
  std::string device_name;
  std::string device_uuid;
  std::string pci_address;
  Index threads = 0;
  /// This is set if the node's ranks compute on more threads than there are processors.
  bool crowded = false;
  std::map<std::string, std::string> libraries;
  Workload workload;

  /// Why the device is unusable, or what it computed wrongly.
  std::vector<std::string> failures;
  /// The own check ended in a usage error. The flags are at fault unless other ranks ran with them.
  bool refused = false;
  /// The checksum of the weights after two steps that are the same on every rank.
  std::string checksum;

  /// These three describe all GPUs that the rank can see, and not only its own.
  Index working_gpus = 0;
  std::vector<std::string> gpu_failures;
  std::vector<std::string> driver_problems;
  /// The maker of each accelerator on the node's PCI bus, whether or not we can drive it.
  std::vector<std::string> accelerators;
  /// The model of the node's processors.
  std::string processor;

  /// The readings of the device and its host before any load, and after all of it.
  Health health_before;
  Health health_after;
  Index tested_memory_bytes = 0;
  /// This holds several samples of each bandwidth, in bytes a second.
  std::map<std::string, std::vector<double>> bandwidths;
  /// The size of the buffers that the bandwidths were timed on.
  Index bandwidth_bytes = 0;
  /// These three repeat what ClusterEvidence has, so that the ranks' own files tell all. A link is
  /// kept by the first rank of its `host`, and the joint runs by rank 0.
  std::vector<LinkTiming> links;
  std::optional<JointRun> together;
  std::optional<JointRun> with_input;

  /// The speeds in the own check, which ran before MPI started, with the node otherwise idle.
  std::vector<double> own;
  /// These have a speed for each round: with the node's other devices idle, and with them busy.
  std::vector<double> alone;
  std::vector<double> with_node;
  /// The speeds in the course of the soak, which --duration asks for.
  std::vector<double> soak;

  /// The reasons for throttling that the sensors gave while the device was timed.
  std::set<std::string> throttling;
  Figure peak_celsius;
  /// The share of its time alone in which a CPU rank's first thread was running.
  Figure running_share;

  /// Returns the speeds alone in the rounds, or those of the own check if no round was run.
  [[nodiscard]] const std::vector<double>& solo_speeds() const {
    return alone.empty() ? own : alone;
  }
  [[nodiscard]] bool can_train_with(const Evidence& other) const {
    return device == other.device && workload == other.workload;
  }
};

[[nodiscard]] Json evidence_json(const Evidence& evidence);
[[nodiscard]] Evidence evidence_from(const Json& json);
// These turn evidence into text and back, to send it between processes.
[[nodiscard]] std::string pack_evidence(const Evidence& evidence);
[[nodiscard]] Evidence unpack_evidence(const std::string& text);

struct ClusterEvidence {
  /// The devices in the order of their ranks. A lost job may lack some.
  std::vector<Evidence> devices;
  std::vector<LinkTiming> links = {};
  std::optional<JointRun> together = {};
  std::optional<JointRun> with_input = {};
  /// The phase in which the job was lost, or is now. It is empty once the job has finished.
  std::optional<std::string> unfinished_phase = {};
  /// The ranks of a lost job that have left no result.
  std::vector<Index> absent_ranks = {};
};

}  // namespace residua
