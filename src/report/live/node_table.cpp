#include "report/live/node_table.h"

#include <fmt/format.h>

#include "base/text.h"
#include "report/rows.h"

namespace residua {
namespace {

std::string figure_cell(const Json& device, const char* key, double unit = 1, int decimals = 0) {
  const auto value = number_in(device, key);
  return value ? fmt::format("{:.{}f}", *value / unit, decimals) : "?";
}

std::string pair_cell(const std::string& part, const std::string& whole) {
  return whole == "?" ? part : part + "/" + whole;
}

std::string name_in(const Json& holder, const char* key) {
  return holder.at(key).is_null() ? "?" : holder.at(key).get<std::string>();
}

std::string remarks_on(const Json& device) {
  std::vector<std::string> remarks;
  if (device.contains("error") && !device["error"].is_null()) remarks.push_back(device["error"]);
  for (const Json& reason : device.value("throttling", Json())) remarks.push_back(reason);
  for (const Json& process : device.value("processes", Json())) {
    remarks.push_back(fmt::format("{}:{}/{} ({} MiB)", name_in(process, "user"),
                                  name_in(process, "command"), figure_cell(process, "pid"),
                                  figure_cell(process, "memory_used_bytes", 1 << 20)));
  }
  return join(remarks, ", ");
}

Cells device_cells(const std::string& host, const std::string& label, const Json& device) {
  constexpr double gibibyte = 1 << 30;
  return {host,
          label,
          name_in(device, "name"),
          figure_cell(device, "utilization_percent"),
          pair_cell(figure_cell(device, "memory_used_bytes", gibibyte, 1),
                    figure_cell(device, "memory_total_bytes", gibibyte, 1)),
          figure_cell(device, "temperature_celsius"),
          pair_cell(figure_cell(device, "power_watts"), figure_cell(device, "power_limit_watts")),
          figure_cell(device, "clock_mhz"),
          remarks_on(device)};
}

}  // namespace

std::string node_table(const Json& status) {
  std::vector<Cells> rows{{"host", "device", "name", "use %", "GiB", "°C", "W", "MHz", ""}};
  std::string problems;
  for (const Json& node : status.at("nodes")) {
    const std::string host = node.at("host");
    if (node.at("stale") == true || node.at("cpu").is_null()) {
      const auto age = number_in(node, "age_seconds");
      rows.push_back(
          {host, "STALE", age ? "silent for " + format_duration(*age) : "never heard from"});
      continue;
    }
    rows.push_back(device_cells(host, "CPU", node.at("cpu")));
    for (const Json& gpu : node.at("gpus")) {
      rows.push_back(device_cells(host, "GPU " + figure_cell(gpu, "index"), gpu));
      for (const Json& instance : gpu.at("mig"))
        rows.push_back(device_cells(host, "  MIG", instance));
    }
    for (const Json& problem : node.at("problems"))
      problems += printable(host + ": " + problem.get<std::string>()) + "\n";
  }
  return text_table(rows, "<<<>>>>><") + problems;
}

}  // namespace residua
