#include "telemetry/node_json.h"

#include <cmath>

namespace residua {
namespace {

Json whole(const Figure& figure) { return figure ? Json(std::llround(*figure)) : Json(); }
Json tenths(const Figure& figure) { return figure ? Json(std::round(*figure * 10) / 10) : Json(); }
Json unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json gauges_json(const Gauges& gauges) {
  return {{"utilization_percent", tenths(gauges.utilization_percent)},
          {"memory_used_bytes", whole(gauges.memory_used_bytes)},
          {"memory_total_bytes", whole(gauges.memory_total_bytes)},
          {"temperature_celsius", tenths(gauges.celsius)},
          {"power_watts", tenths(gauges.watts)},
          {"power_limit_watts", tenths(gauges.limit_watts)},
          {"energy_joules", tenths(gauges.joules)},
          {"clock_mhz", whole(gauges.clock_mhz)},
          {"throttling", or_null(gauges.throttling)}};
}

// Without the arguments, which may hold secrets and would reach more eyes than ps gives them.
Json process_json(const ProcessReading& process) {
  const std::string program = process.command.empty() ? "" : process.command.front();
  return {{"pid", process.pid},
          {"user", or_null(process.user)},
          {"command", unless_empty(program.substr(program.rfind('/') + 1, 128))},
          {"memory_used_bytes", whole(process.device_bytes)},
          {"cpu_percent", tenths(process.cpu_percent)},
          {"resident_bytes", whole(process.resident_bytes)}};
}

Json gpu_json(const GpuReading& gpu) {
  Json json{{"index", gpu.index},
            {"maker", gpu.maker},
            {"name", unless_empty(gpu.name)},
            {"uuid", unless_empty(gpu.uuid)},
            {"error", unless_empty(gpu.failure)},
            {"forbidden", gpu.forbidden}};
  json.update(gauges_json(gpu));
  json.update(Json{{"memory_clock_mhz", whole(gpu.memory_clock_mhz)},
                   {"fan_percent", whole(gpu.fan_percent)},
                   {"processes", gpu.processes ? Json::array() : Json()},
                   {"mig", Json::array()}});
  for (const ProcessReading& process : gpu.processes.value_or(std::vector<ProcessReading>()))
    json["processes"].push_back(process_json(process));
  for (const GpuInstance& instance : gpu.instances) {
    json["mig"].push_back({{"name", unless_empty(instance.name)},
                           {"uuid", unless_empty(instance.uuid)},
                           {"memory_used_bytes", whole(instance.memory_used_bytes)},
                           {"memory_total_bytes", whole(instance.memory_total_bytes)}});
  }
  return json;
}

}  // namespace

Json node_json(const NodeReading& node) {
  Json cpu{{"name", node.cpu.name},
           {"processors", node.cpu.processors > 0 ? Json(node.cpu.processors) : Json()}};
  cpu.update(gauges_json(node.cpu));
  Json gpus = Json::array();
  for (const GpuReading& gpu : node.gpus) gpus.push_back(gpu_json(gpu));
  return {{"drivers", node.drivers}, {"problems", node.problems}, {"cpu", cpu}, {"gpus", gpus}};
}

}  // namespace residua
