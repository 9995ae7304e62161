#include "telemetry/health.h"

#include <fmt/format.h>

#include <sstream>

#include "base/text.h"
#include "telemetry/node_sensors.h"

namespace residua {
namespace {

std::string first_line_of(const std::filesystem::path& file) {
  return std::string(trim(read_field(file, "").value_or("")));
}

/// Adds the number that `text` begins with, if it begins with one.
void add_reading(Health& readings, const char* name, const std::string& text, double unit = 1) {
  if (double number = 0; std::istringstream(text) >> number) readings[name] += number * unit;
}

}  // namespace

Health read_host_health(const std::filesystem::path& root) {
  Health host{{health::processors, online_processors()}};
  add_reading(host, health::host_memory,
              read_field(root / "proc/meminfo", "MemTotal:").value_or(""), 1024);
  for (const auto& controller : entries_like(root / "sys/devices/system/edac/mc")) {
    add_reading(host, health::host_corrected, first_line_of(controller / "ce_count"));
    add_reading(host, health::host_uncorrected, first_line_of(controller / "ue_count"));
  }
  // An adapter that is missing must count as a rate of zero, and not as an unknown one.
  host[health::fabric_rate] = 0;
  for (const auto& adapter : entries_like(root / "sys/class/infiniband")) {
    for (const auto& port : entries_like(adapter / "ports")) {
      // The files hold text such as "4: ACTIVE" and "200 Gb/sec (4X HDR)".
      if (first_line_of(port / "state").ends_with(" ACTIVE"))
        add_reading(host, health::fabric_rate, first_line_of(port / "rate"), 1e9);
    }
  }
  return host;
}

Health read_health(const std::string& gpu_identity) {
  Health readings = read_host_health();
  if (const auto gpu = gpu_identity.empty() ? std::nullopt : find_gpu(gpu_identity))
    readings.merge(gpu->sensors->read_health(gpu->reading.index));
  return readings;
}

std::vector<std::string> accelerators_on_the_bus(const std::filesystem::path& root) {
  const std::map<std::string, std::string> makers{
      {"0x10de", "NVIDIA"}, {"0x1002", "AMD"}, {"0x8086", "Intel"}, {"0x1da3", "Habana"}};
  std::vector<std::string> found;
  for (const auto& device : entries_like(root / "sys/bus/pci/devices")) {
    const auto maker = makers.find(first_line_of(device / "vendor"));
    if (maker == makers.end()) continue;
    // Class 0x03 is a display controller, and 0x12 a processing accelerator such as AMD's MI300.
    // Intel's processors have small accelerators of their own, and graphics at a fixed address.
    const std::string kind = first_line_of(device / "class");
    const bool intel = maker->second == "Intel";
    const bool integrated = intel && device.filename().string().starts_with("0000:00:02.");
    if ((kind.starts_with("0x03") || (kind.starts_with("0x12") && !intel)) && !integrated &&
        first_line_of(device / "boot_vga") != "1")
      found.push_back(maker->second);
  }
  return found;
}

std::string tcp_speed_warning(double bytes_per_second, const Health& host) {
  constexpr double fastest_tcp = 1.5e9;
  constexpr double slowest_fabric = 50e9;
  const auto rate = host.find(health::fabric_rate);
  if (bytes_per_second > fastest_tcp || rate == host.end() || rate->second < slowest_fabric)
    return "";
  return fmt::format(
      "MPI reached {:.2f} GB/s, the speed of TCP, on a fabric of {:g} Gbit/s. Open MPI falls back "
      "on TCP if UCX was built without --enable-mt; ucx_info -v shows that",
      bytes_per_second / 1e9, rate->second / 1e9);
}

}  // namespace residua
