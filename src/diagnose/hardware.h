// Says which devices are alike, and what each one's hardware consists of.
#pragma once

#include "bench/statistics.h"
#include "diagnose/evidence.h"

namespace residua {

// These two join the names in telemetry/health.h. They follow from the evidence, and are not read.
namespace health {
inline constexpr const char* gpus = "host_gpus";
inline constexpr const char* threads = "threads";
}  // namespace health

/// Returns each device's readings from before the load, with its node's GPUs and a CPU's threads.
[[nodiscard]] std::vector<Health> hardware_of(const std::vector<Evidence>& devices);

/// Returns a key that is equal for devices whose reading or bandwidth of that name should be.
[[nodiscard]] std::string model_of(const Evidence& device, std::string_view name);

/// Narrows model_of() to the devices on which that bandwidth was timed alike.
[[nodiscard]] std::string bandwidth_kind(const Evidence& device, const std::string& name);

/// Estimates a bandwidth without its slowest fifth of samples, which another process may have
/// delayed.
[[nodiscard]] Estimate estimate_bandwidth(std::vector<double> samples);

}  // namespace residua
