#include "report/live/status_text.h"

#include <fmt/format.h>

#include <array>
#include <map>

#include "base/json.h"
#include "base/text.h"
#include "report/rows.h"
#include "telemetry/readings.h"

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

/// Maps a key of the status to a Prometheus metric, whose base unit `scale` converts to.
struct PrometheusMetric {
  const char* key;
  const char* name;
  const char* help;
  double scale = 1;
};

constexpr std::array device_metrics{
    PrometheusMetric{"utilization_percent", "utilization_ratio",
                     "The share of the time in which the device was busy.", 0.01},
    PrometheusMetric{"memory_used_bytes", "memory_used_bytes",
                     "The device's memory that is in use."},
    PrometheusMetric{"memory_total_bytes", "memory_size_bytes", "The device's total memory."},
    PrometheusMetric{"temperature_celsius", "temperature_celsius", "The device's temperature."},
    PrometheusMetric{"power_watts", "power_watts", "The power that the device draws."},
    PrometheusMetric{"power_limit_watts", "power_limit_watts",
                     "The most power that the device may draw."},
    PrometheusMetric{"energy_joules", "energy_joules_total",
                     "The energy that the device has used."},
    PrometheusMetric{"clock_mhz", "clock_hertz", "The clock rate of the device's cores.", 1e6},
    PrometheusMetric{"memory_clock_mhz", "memory_clock_hertz",
                     "The clock rate of the device's memory.", 1e6}};

constexpr std::array job_metrics{
    PrometheusMetric{"images_per_second", "images_per_second",
                     "The throughput of all ranks together, since the last reading."},
    PrometheusMetric{"step", "steps_total", "The steps that the job has finished."},
    PrometheusMetric{"steps", "steps_planned", "The steps that the job will take in all."},
    PrometheusMetric{"epoch", "epoch", "The current epoch, counted from 1."},
    PrometheusMetric{"loss", "loss", "The mean training loss since the last reading."},
    PrometheusMetric{"train_top1", "train_top1_ratio",
                     "The training accuracy since the last reading."},
    PrometheusMetric{"val_top1", "val_top1_ratio", "The last validation accuracy."},
    PrometheusMetric{"val_score", "val_score",
                     "The last validation's leading metric, which depends on the task."}};

constexpr std::array rank_metrics{
    PrometheusMetric{"compute_seconds", "compute_seconds",
                     "The time per step that the rank computes."},
    PrometheusMetric{"input_wait_seconds", "input_wait_seconds",
                     "The time per step that the rank waits for images."},
    PrometheusMetric{"communication_seconds", "communication_seconds",
                     "The time per step that the rank waits for other ranks."}};

std::string label(const char* name, const Json& value) {
  std::string text;
  if (!value.is_null()) text = value.is_string() ? value.get<std::string>() : value.dump();
  std::string escaped;
  for (const char letter : text) {
    if (letter == '\\' || letter == '"') escaped += '\\';
    if (letter == '\n') {
      escaped += "\\n";
    } else {
      escaped += static_cast<unsigned char>(letter) < 0x20 ? '?' : letter;
    }
  }
  return fmt::format("{}=\"{}\"", name, escaped);
}

/// Collects samples and keeps each metric's together, as Prometheus's exposition format requires.
class Exposition {
 public:
  void add(const std::string& name, const char* help, const std::string& labels, double value) {
    std::string& family = families_[name];
    if (family.empty()) {
      family = fmt::format("# HELP residua_{0} {1}\n# TYPE residua_{0} {2}\n", name, help,
                           name.ends_with("_total") ? "counter" : "gauge");
    }
    family += fmt::format("residua_{}{{{}}} {:.15g}\n", name, labels, value);
  }

  void add(const std::string& prefix, const auto& metrics, const std::string& labels,
           const Json& holder) {
    for (const PrometheusMetric& metric : metrics) {
      if (const auto value = number_in(holder, metric.key))
        add(prefix + metric.name, metric.help, labels, *value * metric.scale);
    }
  }

  void add_device(const std::string& prefix, const std::string& labels, const Json& device) {
    add(prefix, device_metrics, labels, device);
    const Json& reasons = device.at("throttling");
    if (reasons.is_null()) return;
    for (const char* reason :
         {throttle::power, throttle::heat, throttle::hardware, throttle::clock_setting}) {
      if (prefix == "cpu_" && std::string_view(reason) != throttle::heat) continue;
      add(prefix + "throttled", "1 while the labelled reason lowers the device's clock rate.",
          labels + "," + label("reason", reason),
          static_cast<double>(std::count(reasons.begin(), reasons.end(), Json(reason))));
    }
  }

  [[nodiscard]] std::string text() const {
    std::string all;
    for (const auto& [name, family] : families_) all += family;
    return all;
  }

 private:
  std::map<std::string, std::string> families_;
};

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

std::string prometheus_metrics(const Json& status) {
  Exposition metrics;
  for (const Json& node : status.at("nodes")) {
    const std::string host = label("host", node.at("host"));
    const bool stale = node.at("stale");
    metrics.add("node_up", "1 unless the node has fallen silent.", host, stale ? 0 : 1);
    if (stale || node.at("cpu").is_null()) continue;
    metrics.add_device("cpu_", host, node.at("cpu"));
    for (const Json& gpu : node.at("gpus")) {
      if (gpu.at("forbidden") == true) continue;
      const std::string place = fmt::format("{},{},{}", host, label("maker", gpu.at("maker")),
                                            label("gpu", gpu.at("index")));
      metrics.add("gpu_up", "1 if the GPU answers.", place, gpu.at("error").is_null() ? 1 : 0);
      metrics.add_device("gpu_",
                         fmt::format("{},{},{}", place, label("name", gpu.at("name")),
                                     label("uuid", gpu.at("uuid"))),
                         gpu);
    }
  }
  const Json& job = status.at("job");
  if (job.is_null()) return metrics.text();
  metrics.add("", job_metrics, label("model", job.at("model")), job);
  for (const Json& rank : job.at("per_rank")) {
    if (rank.at("stale") == true) continue;
    metrics.add("rank_", rank_metrics,
                label("host", rank.at("host")) + "," + label("rank", rank.at("rank")), rank);
  }
  return metrics.text();
}

}  // namespace residua
