#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/index.h"

namespace residua {

/// A measured value. One that cannot be read is empty, which is never the same as zero.
using Figure = std::optional<double>;

// These are the reasons for which a device may run below its full clock.
namespace throttle {
inline constexpr const char* power = "power-capped";
inline constexpr const char* heat = "too hot";
inline constexpr const char* hardware = "hardware slowdown";
inline constexpr const char* clock_setting = "clocks set low";
}  // namespace throttle

/// The readings that processors and GPUs have in common.
struct Gauges {
  Figure utilization_percent;
  Figure memory_used_bytes;
  Figure memory_total_bytes;
  Figure celsius;
  Figure watts;
  Figure limit_watts;
  /// This is a counter, so only the difference of two readings has a meaning.
  Figure joules;
  Figure clock_mhz;
  std::optional<std::set<std::string>> throttling;
};

struct ProcessReading {
  Index pid = 0;
  Figure device_bytes = {};
  /// These are empty for a process that has ended, or lies outside this container.
  std::optional<std::string> user = {};
  std::vector<std::string> command = {};
  Figure cpu_percent = {};
  Figure resident_bytes = {};
};

/// A MIG instance.
struct GpuInstance {
  std::string name;
  std::string uuid;
  Figure memory_used_bytes;
  Figure memory_total_bytes;
};

struct GpuReading : Gauges {
  /// The index counts among the GPUs of the same maker.
  Index index = 0;
  std::string maker;
  std::string name;
  std::string uuid;
  /// This says why the GPU does not answer, and is empty if it does.
  std::string failure;
  /// The driver denies access, as it does to a GPU that belongs to another job.
  bool forbidden = false;
  Figure memory_clock_mhz;
  Figure fan_percent;
  Figure encoder_percent;
  Figure decoder_percent;
  std::optional<std::vector<ProcessReading>> processes;
  std::vector<GpuInstance> instances;
};

struct CpuReading : Gauges {
  std::string name;
  Index processors = 0;
};

struct NodeReading {
  CpuReading cpu;
  std::vector<GpuReading> gpus;
  /// This maps each maker to its driver's version.
  std::map<std::string, std::string> drivers;
  /// Each says why a maker's library, though installed, does not work.
  std::vector<std::string> problems;
};

}  // namespace residua
