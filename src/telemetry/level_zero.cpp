// Reads Intel's GPUs through Level Zero's Sysman. A card's tiles are read as one device, with the
// lowest clock, the highest temperature and the mean utilization.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "telemetry/gpu_sensors.h"
#include "telemetry/level_zero_types.h"

namespace residua {
namespace {

constexpr const char* level_zero_file = "libze_loader.so.1";
constexpr const char* enable_sysman_variable = "ZES_ENABLE_SYSMAN";

template <std::size_t size>
std::string text_in(const std::array<char, size>& field) {
  return {field.data(), strnlen(field.data(), size)};
}

void add_to(Figure& total, double term) { total = total.value_or(0) + term; }

class LevelZero final : public GpuSensors {
 public:
  explicit LevelZero(StatusLibrary library) : call_(library) {
    // A loader without zesInit starts Sysman in zeInit, and uses the core API's handles for it.
    const bool older = number_variable(enable_sysman_variable) == 1;
    const int status = older ? call_("zeInit", /*GPUs only*/ 1U) : call_("zesInit", 0U);
    if (status == zes::uninitialized) return;  // The loader found no driver.
    if (status != 0)
      fail("Level Zero does not start: error {:#x}.", status, Remedy("Check the driver."));
    for (const zes::Handle driver : list(older ? "zeDriverGet" : "zesDriverGet")) {
      for (const zes::Handle device : list(older ? "zeDeviceGet" : "zesDeviceGet", driver))
        devices_.push_back(device);
    }
  }

  [[nodiscard]] std::string maker() const override { return "Intel"; }
  [[nodiscard]] Index count() const override { return std::ssize(devices_); }

  [[nodiscard]] std::optional<std::string> driver_version() const override {
    zes::DeviceProperties properties{};
    for (const zes::Handle device : devices_) {
      if (call_("zesDeviceGetProperties", device, &properties) == 0)
        return text_in(properties.driver_version);
    }
    return std::nullopt;
  }

  [[nodiscard]] GpuReading read(Index index, Detail detail) override {
    GpuReading gpu;
    gpu.index = index;
    gpu.maker = maker();
    const zes::Handle device = devices_[index];
    failure_.clear();
    read_names(device, gpu);
    read_power(device, gpu);
    read_clocks(device, gpu);
    read_heat(device, gpu);
    if (detail == Detail::all) {
      read_engines(device, gpu);
      read_memory(device, gpu);
      read_processes(device, gpu);
    }
    if (!failure_.empty()) static_cast<Gauges&>(gpu) = {};
    gpu.failure = failure_;
    return gpu;
  }

 private:
  /// Returns whether the call succeeded. Any call may be the one that finds the device lost.
  template <class... Arguments>
  bool query(const char* function, Arguments... arguments) {
    const int status = call_(function, arguments...);
    if (status == zes::device_lost) failure_ = "GPU is lost";
    if (status == zes::requires_reset) failure_ = "GPU requires reset";
    return status == 0;
  }

  template <class... Owner>
  std::vector<zes::Handle> list(const char* function, Owner... owner) {
    std::uint32_t count = 0;
    if (!query(function, owner..., &count, static_cast<zes::Handle*>(nullptr))) return {};
    std::vector<zes::Handle> handles(count);
    handles.resize(count > 0 && query(function, owner..., &count, handles.data()) ? count : 0);
    return handles;
  }

  /// Returns how much a part's counter has grown per microsecond since its last reading.
  Figure rate_of(zes::Handle part, zes::Count now) {
    const zes::Count before = std::exchange(counts_.try_emplace(part, now).first->second, now);
    if (now.microseconds <= before.microseconds || now.value < before.value) return std::nullopt;
    return static_cast<double>(now.value - before.value) /
           static_cast<double>(now.microseconds - before.microseconds);
  }

  void read_names(zes::Handle device, GpuReading& gpu) {
    zes::DeviceProperties properties{};
    if (!query("zesDeviceGetProperties", device, &properties)) return;
    gpu.name = text_in(properties.name);
    if (gpu.name.empty()) gpu.name = text_in(properties.model);
    gpu.uuid = format_uuid(properties.uuid);
  }

  // The first power domain that covers the whole card includes all the others, and so replaces
  // them. Without one, the tiles' domains are added up.
  void read_power(zes::Handle device, GpuReading& gpu) {
    for (const zes::Handle domain : list("zesDeviceEnumPowerDomains", device)) {
      zes::PowerProperties properties{};
      zes::Count energy;
      if (!query("zesPowerGetProperties", domain, &properties) ||
          !query("zesPowerGetEnergyCounter", domain, &energy)) {
        continue;
      }
      const bool whole = properties.on_tile == 0;
      if (whole) gpu.joules = gpu.watts = std::nullopt;
      add_to(gpu.joules, static_cast<double>(energy.value) / 1e6);
      if (const Figure watts = rate_of(domain, energy)) add_to(gpu.watts, *watts);
      if (!whole) continue;
      zes::SustainedLimit limit{};
      if (query("zesPowerGetLimits", domain, &limit, zes::Handle{}, zes::Handle{}) &&
          limit.milliwatts > 0) {
        gpu.limit_watts = limit.milliwatts / 1e3;
      }
      return;
    }
  }

  void read_clocks(zes::Handle device, GpuReading& gpu) {
    for (const zes::Handle domain : list("zesDeviceEnumFrequencyDomains", device)) {
      zes::ClockProperties properties{};
      zes::ClockState state{};
      if (!query("zesFrequencyGetProperties", domain, &properties) || properties.kind > 1 ||
          !query("zesFrequencyGetState", domain, &state)) {
        continue;
      }
      // Kind 0 is the cores' clock, and kind 1 the memory's.
      Figure& clock = properties.kind == 0 ? gpu.clock_mhz : gpu.memory_clock_mhz;
      if (state.actual >= 0) clock = std::min(clock.value_or(state.actual), state.actual);
      if (!gpu.throttling) gpu.throttling.emplace();
      // The bits are those of zes_freq_throttle_reason_flag_t.
      for (const auto& [bits, reason] :
           {std::pair(0x203U, throttle::power), std::pair(0x108U, throttle::heat),
            std::pair(0x94U, throttle::hardware), std::pair(0x20U, throttle::clock_setting)}) {
        if ((state.throttle_reasons & bits) != 0) gpu.throttling->insert(reason);
      }
    }
  }

  void read_heat(zes::Handle device, GpuReading& gpu) {
    constexpr std::uint32_t hottest_of_gpu = 1;
    for (const zes::Handle sensor : list("zesDeviceEnumTemperatureSensors", device)) {
      zes::ThermometerProperties properties{};
      double celsius = 0;
      if (query("zesTemperatureGetProperties", sensor, &properties) &&
          properties.kind <= hottest_of_gpu && query("zesTemperatureGetState", sensor, &celsius)) {
        gpu.celsius = std::max(gpu.celsius.value_or(celsius), celsius);
      }
    }
  }

  void read_engines(zes::Handle device, GpuReading& gpu) {
    // Drivers offer different engine groups. The best is COMPUTE_ALL, then ALL, COMPUTE_SINGLE and
    // RENDER_SINGLE.
    constexpr std::array<std::uint32_t, 4> preferred{1, 0, 4, 5};
    std::map<std::uint32_t, std::pair<double, int>> sums;
    for (const zes::Handle group : list("zesDeviceEnumEngineGroups", device)) {
      zes::EngineProperties properties{};
      zes::Count active;
      if (!query("zesEngineGetProperties", group, &properties) ||
          std::ranges::count(preferred, properties.kind) == 0 ||
          !query("zesEngineGetActivity", group, &active)) {
        continue;
      }
      if (const Figure share = rate_of(group, active)) {
        sums[properties.kind].first += std::min(*share, 1.0);
        ++sums[properties.kind].second;
      }
    }
    for (const std::uint32_t kind : preferred) {
      if (!sums.contains(kind)) continue;
      gpu.utilization_percent = 100 * sums[kind].first / sums[kind].second;
      return;
    }
  }

  void read_memory(zes::Handle device, GpuReading& gpu) {
    for (const zes::Handle module : list("zesDeviceEnumMemoryModules", device)) {
      zes::MemoryState state{};
      if (!query("zesMemoryGetState", module, &state) || state.size == 0 ||
          state.free > state.size) {
        gpu.memory_used_bytes = gpu.memory_total_bytes = std::nullopt;
        return;
      }
      add_to(gpu.memory_total_bytes, static_cast<double>(state.size));
      add_to(gpu.memory_used_bytes, static_cast<double>(state.size - state.free));
    }
  }

  void read_processes(zes::Handle device, GpuReading& gpu) {
    std::uint32_t count = 0;
    if (!query("zesDeviceProcessesGetState", device, &count, zes::Handle{})) return;
    // The buffer has spare room, since more processes may start between the two calls.
    std::vector<zes::ProcessState> states(count += 32);
    if (!query("zesDeviceProcessesGetState", device, &count, states.data())) return;
    states.resize(std::min<std::size_t>(count, states.size()));
    gpu.processes.emplace();
    for (const zes::ProcessState& state : states)
      gpu.processes->push_back({state.pid, static_cast<double>(state.bytes)});
  }

  StatusLibrary call_;
  std::vector<zes::Handle> devices_;
  std::map<zes::Handle, zes::Count> counts_;
  std::string failure_;
};

}  // namespace

void prepare_level_zero() {
  const StatusLibrary library(level_zero_file);
  if (library.loaded() && library.find("zesInit") == nullptr &&
      number_variable(enable_sysman_variable) != 1)
    setenv(enable_sysman_variable, "1", /*replace=*/1);
}

std::unique_ptr<GpuSensors> open_level_zero() {
  prepare_level_zero();
  const StatusLibrary library(level_zero_file);
  return library.loaded() ? std::make_unique<LevelZero>(library) : nullptr;
}

}  // namespace residua
