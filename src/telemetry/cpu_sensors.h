#pragma once

#include <filesystem>

#include "base/machine.h"
#include "base/stopwatch.h"
#include "telemetry/gpu_sensors.h"

namespace residua {

/// Reads the host's processors and memory from /proc and /sys.
class CpuSensors {
 public:
  explicit CpuSensors(std::filesystem::path root = system_root());

  /// Rates and throttling are those since the last reading, and unknown the first time.
  [[nodiscard]] CpuReading read(Detail detail);

 private:
  struct EnergyCounter {
    std::filesystem::path folder;
    Figure microjoules = {};
  };

  void read_energy(CpuReading& cpu);
  void read_load(CpuReading& cpu);

  std::filesystem::path root_;
  std::string name_;
  /// These three have an entry for each processor package. The map's key is the package's id.
  std::vector<EnergyCounter> energy_counters_;
  std::vector<std::filesystem::path> thermometers_;
  std::map<double, std::filesystem::path> throttle_counters_;

  Stopwatch since_read_;
  Figure joules_;
  Figure throttle_events_;
  double busy_ticks_ = 0;
  Figure all_ticks_;
};

}  // namespace residua
