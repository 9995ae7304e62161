#pragma once

#include "telemetry/cpu_sensors.h"
#include "telemetry/processes.h"

namespace residua {

/// The sensors of every maker whose library is installed and works.
[[nodiscard]] std::vector<std::unique_ptr<GpuSensors>> open_gpu_sensors(
    std::vector<std::string>& problems);

/// Everything on this host.
class NodeSensors {
 public:
  NodeSensors() : makers_(open_gpu_sensors(problems_)) {}
  /// With only one maker's GPUs.
  explicit NodeSensors(std::unique_ptr<GpuSensors> maker) { makers_.push_back(std::move(maker)); }

  /// The first reading takes a moment, in which the rates are measured.
  [[nodiscard]] NodeReading read();

 private:
  [[nodiscard]] NodeReading read_once();

  std::vector<std::string> problems_;
  std::vector<std::unique_ptr<GpuSensors>> makers_;
  CpuSensors cpu_;
  ProcessTable processes_;
  bool has_read_ = false;
};

}  // namespace residua
