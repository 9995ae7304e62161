#include "diagnose/hardware.h"

#include <fmt/format.h>

#include <algorithm>

namespace residua {

std::vector<Health> hardware_of(const std::vector<Evidence>& devices) {
  // A batch system may show each rank only its own GPU, and a card may have several tiles.
  std::map<std::string, Index> seen;
  std::map<std::string, Index> tested;
  for (const Evidence& device : devices) {
    seen[device.host] = std::max(seen[device.host], device.working_gpus);
    tested[device.host] += device.device_uuid.empty() ? 0 : 1;
  }
  std::vector<Health> all;
  for (const Evidence& device : devices) {
    Health& own = all.emplace_back(device.health_before);
    own[health::gpus] = static_cast<double>(std::max(seen[device.host], tested[device.host]));
    if (device.device_uuid.empty() && device.threads > 0)
      own[health::threads] = static_cast<double>(device.threads);
    // An idle GPU may have narrowed its link to save power.
    if (const auto after = device.health_after.find(health::pcie_width);
        after != device.health_after.end())
      own[health::pcie_width] = std::max(own[health::pcie_width], after->second);
  }
  return all;
}

std::string model_of(const Evidence& device, std::string_view name) {
  const bool follows_processor =
      name == health::processors || name == health::host_memory || name == bandwidth::upload;
  return device.device_name + "\n" + (follows_processor ? device.processor : "");
}

std::string bandwidth_kind(const Evidence& device, const std::string& name) {
  // A node's GPUs may be unequally far apart by design, but each as far as its like in other nodes.
  return fmt::format("{}\n{} {} {}", model_of(device, name), device.bandwidth_bytes,
                     device.device_uuid.empty() ? device.threads : 0,
                     name == bandwidth::slower_peer ? device.label : "");
}

Estimate estimate_bandwidth(std::vector<double> samples) {
  std::ranges::sort(samples);
  return estimate_from_samples(std::span(samples).subspan(samples.size() / 5));
}

}  // namespace residua
