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

/// Returns the checksum of the weights after two fixed steps, on which identical devices must
/// agree.
[[nodiscard]] std::string reproducible_checksum(Request request, int local_rank);

/// Keeps one device ready to be timed.
class Probe {
 public:
  explicit Probe(RunSetup setup);

  /// Trains for at least `seconds`, and returns the images a second with every pause counted. It
  /// adds the temperature and any throttling to `evidence`.
  [[nodiscard]] double time(double seconds, Evidence& evidence);
  /// Returns the share of the last timing in which this thread had a core. Only a CPU has a value.
  [[nodiscard]] Figure running_share() const { return running_share_; }

 private:
  RunSetup setup_;
  Engine engine_;
  Batch batch_;
  Meter meter_;
  Figure running_share_;
};

/// One timing lasts long enough to span several of the scheduler's time slices and of a sensor's
/// readings.
inline constexpr double probe_seconds = 0.5;

}  // namespace residua
