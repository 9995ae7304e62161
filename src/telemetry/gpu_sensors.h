#pragma once

#include <dlfcn.h>

#include <memory>

#include "telemetry/readings.h"

namespace residua {

/// How much to read. The least is what a meter needs: heat, energy, limit and throttling.
enum class Detail { power, all };

/// One maker's GPUs, through its library, which is loaded at run time.
class GpuSensors {
 public:
  GpuSensors() = default;
  GpuSensors(const GpuSensors&) = delete;
  GpuSensors& operator=(const GpuSensors&) = delete;
  virtual ~GpuSensors() = default;

  [[nodiscard]] virtual std::string maker() const = 0;
  [[nodiscard]] virtual std::optional<std::string> driver_version() const = 0;
  [[nodiscard]] virtual Index count() const = 0;
  /// Never throws. Rates that come from counters are unknown the first time. Processes have only
  /// their numbers and device memory.
  [[nodiscard]] virtual GpuReading read(Index index, Detail detail) = 0;
};

// Each gives null if the library is not installed, and throws if it does not start.
[[nodiscard]] std::unique_ptr<GpuSensors> open_nvml();
[[nodiscard]] std::unique_ptr<GpuSensors> open_level_zero();

/// Sets a variable that an older loader needs. That is not safe beside other threads, so the main
/// one calls this before another opens the sensors.
void prepare_level_zero();

/// A C library whose functions return 0 for success. Any of them may be missing from an older one.
class StatusLibrary {
 public:
  static constexpr int missing = -1;

  /// It is never unloaded, since drivers keep threads of their own.
  explicit StatusLibrary(const char* file) : handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {}

  [[nodiscard]] bool loaded() const { return handle_ != nullptr; }
  [[nodiscard]] void* find(const char* function) const { return dlsym(handle_, function); }

  /// The arguments' types must be the function's own.
  template <class... Arguments>
  int operator()(const char* function, Arguments... arguments) const {
    const auto found = reinterpret_cast<int (*)(Arguments...)>(find(function));
    return found == nullptr ? missing : found(arguments...);
  }

 private:
  void* handle_;
};

}  // namespace residua
