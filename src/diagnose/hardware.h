// Says which devices are alike, and what each one's hardware consists of.
#pragma once

#include "diagnose/evidence.h"

namespace residua {

// These two join the names in telemetry/health.h. They follow from the evidence, and are not read.
namespace health {
inline constexpr const char* gpus = "host_gpus";
inline constexpr const char* threads = "threads";
}  // namespace health

/// Returns each device's readings from before the load, with its node's GPUs and a CPU's threads.
[[nodiscard]] std::vector<Health> hardware_of(const std::vector<Evidence>& devices);

/// Returns a key that is equal for devices whose readings should be.
[[nodiscard]] std::string model_of(const Evidence& device);

/// Returns a key that is equal for devices that should have the same bandwidth of that name.
[[nodiscard]] std::string bandwidth_kind(const Evidence& device, const std::string& name);

}  // namespace residua
