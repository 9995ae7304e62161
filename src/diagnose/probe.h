#pragma once

#include "diagnose/evidence.h"
#include "telemetry/meter.h"
#include "train/setup.h"

namespace residua {

/// Returns the request for a benchmark of the evidence's workload on its device, with noise for
/// images. `threads` may be unset.
[[nodiscard]] Request benchmark_request(const Evidence& evidence, Index threads);

/// Sets up a benchmark on one device, apart from all other ranks.
[[nodiscard]] RunSetup set_up_alone(const Request& request, int local_rank);

/// The weights after two steps, which identical devices must reach bit for bit.
[[nodiscard]] std::string reproducible_checksum(Request request, int local_rank);

/// Keeps one device ready to be timed.
class Probe {
 public:
  explicit Probe(RunSetup setup);

  /// Trains for at least that long, and gives the images a second with every pause counted. What
  /// the sensors said goes into `evidence`.
  [[nodiscard]] double time(double seconds, Evidence& evidence);
  /// The share of the last timing in which this thread ran. Only a CPU's means anything.
  [[nodiscard]] Figure running_share() const { return running_share_; }

 private:
  RunSetup setup_;
  Engine engine_;
  Batch batch_;
  Meter meter_;
  Figure running_share_;
};

/// Long enough to hold several of a scheduler's turns, and of a sensor's.
inline constexpr double probe_seconds = 0.5;

}  // namespace residua
