#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/index.h"

namespace residua {

/// Empty if it cannot be read, which is never the same as zero.
using Figure = std::optional<double>;

// Why a device runs below its full clock.
namespace throttle {
inline constexpr const char* power = "power-capped";
inline constexpr const char* heat = "too hot";
inline constexpr const char* hardware = "hardware slowdown";
inline constexpr const char* clock_setting = "clocks set low";
}  // namespace throttle

/// What processors and GPUs both have.
struct Gauges {
  Figure utilization_percent;
  Figure memory_used_bytes;
  Figure memory_total_bytes;
  Figure celsius;
  Figure watts;
  Figure limit_watts;
  /// A counter: only the difference of two readings has a meaning.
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
  /// Among its maker's.
  Index index = 0;
  std::string maker;
  std::string name;
  std::string uuid;
  /// Why it does not answer, or empty.
  std::string failure;
  /// It belongs to another job.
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
  /// Versions, by maker.
  std::map<std::string, std::string> drivers;
  /// Why a maker's library, though installed, does not work.
  std::vector<std::string> problems;
};

}  // namespace residua
