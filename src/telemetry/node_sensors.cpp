#include "telemetry/node_sensors.h"

#include <thread>
#include <utility>

#include "base/error.h"

namespace residua {

std::vector<std::unique_ptr<GpuSensors>> open_gpu_sensors(std::vector<std::string>& problems) {
  std::vector<std::unique_ptr<GpuSensors>> makers;
  for (const auto open : {open_nvml, open_level_zero}) {
    try {
      if (auto sensors = open()) makers.push_back(std::move(sensors));
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }
  return makers;
}

NodeReading NodeSensors::read() {
  if (!std::exchange(has_read_, true)) {
    std::ignore = read_once();
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
  }
  return read_once();
}

NodeReading NodeSensors::read_once() {
  NodeReading node{cpu_.read(Detail::all), {}, {}, problems_};
  for (const auto& sensors : makers_) {
    if (const auto version = sensors->driver_version()) node.drivers[sensors->maker()] = *version;
    for (Index index = 0; index < sensors->count(); ++index)
      node.gpus.push_back(sensors->read(index, Detail::all));
  }
  processes_.describe(node.gpus);
  return node;
}

}  // namespace residua
