#pragma once

#include "bench/diagnosis/evidence.h"
#include "telemetry/meter.h"
#include "train/job.h"

namespace residua {

/// The flags of a benchmark of that workload, on synthetic images.
[[nodiscard]] RunConfig config_for(const RunConfig& flags, const Workload& workload);

/// A job on one device, apart from all other ranks.
[[nodiscard]] Job lone_job(const RunConfig& config, int local_rank);

/// The weights after two steps, which identical devices must reach bit for bit.
[[nodiscard]] std::string reproducible_checksum(RunConfig config, int local_rank);

/// Keeps one device ready to be timed.
class Probe {
 public:
  explicit Probe(Job job);

  /// Trains for at least that long, and gives the images a second with every pause counted. What
  /// the sensors said goes into `evidence`.
  [[nodiscard]] double time(double seconds, Evidence& evidence);
  /// The share of the last timing in which this thread ran. Only a CPU's means anything.
  [[nodiscard]] Figure running_share() const { return running_share_; }

 private:
  Job job_;
  Engine engine_;
  Batch batch_;
  Meter meter_;
  Figure running_share_;
};

/// Long enough to hold several of a scheduler's turns, and of a sensor's.
inline constexpr double probe_seconds = 0.5;

}  // namespace residua
