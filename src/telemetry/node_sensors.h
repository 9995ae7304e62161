#pragma once

#include "telemetry/cpu_sensors.h"

namespace residua {

/// Opens the sensors of every GPU maker whose library is installed. If a library does not start,
/// the reason is added to `problems`.
[[nodiscard]] std::vector<std::unique_ptr<GpuSensors>> open_gpu_sensors(
    std::vector<std::string>& problems);

struct FoundGpu {
  std::shared_ptr<GpuSensors> sensors;
  GpuReading reading;
};

/// Finds the GPU that has a back end's identity, or for one of Intel's tiles, its card.
[[nodiscard]] std::optional<FoundGpu> find_gpu(const std::string& identity);

/// Reads this host's processors and GPUs, and finds out who runs the processes on the GPUs.
class NodeSensors {
 public:
  NodeSensors() : makers_(open_gpu_sensors(problems_)) {}
  /// Reads only this maker's GPUs.
  explicit NodeSensors(std::unique_ptr<GpuSensors> maker) { makers_.push_back(std::move(maker)); }

  /// The first call reads twice with a short pause, since rates need two readings.
  [[nodiscard]] NodeReading read();

 private:
  [[nodiscard]] NodeReading read_once();
  void describe(ProcessReading& process, double seconds, std::map<Index, double>& ticks);
  [[nodiscard]] const std::string& user_name(unsigned id);

  std::vector<std::string> problems_;
  std::vector<std::unique_ptr<GpuSensors>> makers_;
  CpuSensors cpu_;
  bool has_read_ = false;
  Stopwatch since_read_;
  /// This maps a process's id to the clock ticks that it had used by the last reading.
  std::map<Index, double> ticks_;
  /// Names are cached by user id, since a look-up may go over the network.
  std::map<unsigned, std::string> users_;
};

}  // namespace residua
