#pragma once

#include <dlfcn.h>

#include <memory>

#include "telemetry/health.h"
#include "telemetry/readings.h"

namespace residua {

/// How much to read. `power` is what a Meter needs: temperature, energy, power limit and
/// throttling.
enum class Detail { power, all };

/// Reads one maker's GPUs through the maker's library, which is loaded at run time.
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
  /// their ids and device memory.
  [[nodiscard]] virtual GpuReading read(Index index, Detail detail) = 0;
  [[nodiscard]] virtual Health read_health(Index /*index*/) { return {}; }
};

// These return null if the maker's library is not installed, and throw if it does not start.
[[nodiscard]] std::unique_ptr<GpuSensors> open_nvml();
[[nodiscard]] std::unique_ptr<GpuSensors> open_level_zero();

/// Sets the environment variable that an older Level Zero loader needs. setenv is not thread-safe,
/// so the main thread calls this before another thread opens the sensors.
void prepare_level_zero();

/// A C library whose functions return 0 for success. Any of them may be missing from an older one.
class StatusLibrary {
 public:
  static constexpr int missing = -1;

  /// The library is never unloaded, since drivers keep threads of their own.
  explicit StatusLibrary(const char* file) : handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {}

  [[nodiscard]] bool loaded() const { return handle_ != nullptr; }
  [[nodiscard]] void* find(const char* function) const { return dlsym(handle_, function); }

  /// Calls the function and returns its status, or `missing`. Nothing converts the arguments, so
  /// they must have exactly the types that the function declares.
  template <class... Arguments>
  int operator()(const char* function, Arguments... arguments) const {
    const auto found = reinterpret_cast<int (*)(Arguments...)>(find(function));
    return found == nullptr ? missing : found(arguments...);
  }

 private:
  void* handle_;
};

}  // namespace residua
