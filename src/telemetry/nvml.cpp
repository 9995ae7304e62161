// Reads NVIDIA's GPUs through NVML. The types and constants follow nvml.h, which only the tests'
// stand-in is built with. Where NVML has several versions of a function, the newest is tried first.
#include <algorithm>
#include <array>
#include <cstdint>

#include "base/binary.h"
#include "base/error.h"
#include "telemetry/gpu_sensors.h"

namespace residua {
namespace {

class Nvml final : public GpuSensors {
 public:
  explicit Nvml(StatusLibrary library) : call_(library) {
    int status = call_("nvmlInit_v2");
    if (status == 0) status = call_("nvmlDeviceGetCount_v2", &count_);
    if (status != 0)
      fail("NVML does not start: {}.", error_string(status),
           Remedy("Check that nvidia-smi works."));
  }

  [[nodiscard]] std::string maker() const override { return "NVIDIA"; }
  [[nodiscard]] std::optional<std::string> driver_version() const override {
    return query_text("nvmlSystemGetDriverVersion");
  }
  [[nodiscard]] Index count() const override { return count_; }

  [[nodiscard]] GpuReading read(Index index, Detail detail) override {
    GpuReading gpu;
    gpu.index = index;
    gpu.maker = maker();
    Handle device = nullptr;
    int status = call_("nvmlDeviceGetHandleByIndex_v2", static_cast<unsigned>(index), &device);
    if (status == 0) {
      gpu.name = query_text("nvmlDeviceGetName", device).value_or("");
      gpu.uuid = query_text("nvmlDeviceGetUUID", device).value_or("");
      // A lost GPU still has a handle, so only a query that reaches the hardware shows the loss.
      const int answer = read_memory(device, gpu.memory_used_bytes, gpu.memory_total_bytes);
      if (answer == gpu_lost || answer == reset_required || answer == unknown_error)
        status = answer;
    }
    gpu.forbidden = status == no_permission;
    if (status != 0) {
      gpu.failure = error_string(status);
      return gpu;
    }
    read_power(device, gpu);
    if (detail == Detail::all) read_load(device, gpu);
    return gpu;
  }

  [[nodiscard]] Health read_health(Index index) override {
    Handle device = nullptr;
    if (call_("nvmlDeviceGetHandleByIndex_v2", static_cast<unsigned>(index), &device) != 0)
      return {};
    Health readings;
    read_memory_health(device, readings);
    read_link_health(device, readings);
    return readings;
  }

 private:
  using Handle = void*;
  using Counter = unsigned long long;

  static constexpr int no_permission = 4;
  static constexpr int insufficient_size = 7;
  static constexpr int gpu_lost = 15;
  static constexpr int reset_required = 16;
  static constexpr int unknown_error = 999;

  /// Computes a record's version field, as NVML_STRUCT_VERSION does.
  template <class Record>
  static constexpr unsigned version_of(unsigned number) {
    return sizeof(Record) | number << 24U;
  }

  [[nodiscard]] std::string error_string(int status) const {
    const auto explain = reinterpret_cast<const char* (*)(int)>(call_.find("nvmlErrorString"));
    const char* words = explain == nullptr ? nullptr : explain(status);
    return words == nullptr ? fmt::format("error {}", status) : words;
  }

  template <class... Leading>
  [[nodiscard]] std::optional<std::string> query_text(const char* function,
                                                      Leading... leading) const {
    std::array<char, 128> buffer{};
    if (call_(function, leading..., buffer.data(), unsigned{buffer.size() - 1}) != 0)
      return std::nullopt;
    return buffer.data();
  }

  template <class Value = unsigned, class... Leading>
  [[nodiscard]] Figure query_figure(const char* function, double per_unit,
                                    Leading... leading) const {
    Value value = 0;
    if (call_(function, leading..., &value) != 0) return std::nullopt;
    return static_cast<double>(value) / per_unit;
  }

  int read_memory(Handle device, Figure& used, Figure& total) const {
    // Version 2 is preferred, since the older one counts what the driver reserves as used.
    struct Newer {
      unsigned version;
      Counter total, reserved, free, used;
    } newer{version_of<Newer>(2), 0, 0, 0, 0};
    std::array<Counter, 3> older{};
    int status = call_("nvmlDeviceGetMemoryInfo_v2", device, &newer);
    if (status == 0) {
      older = {newer.total, newer.free, newer.used};
    } else {
      status = call_("nvmlDeviceGetMemoryInfo", device, older.data());
    }
    if (status != 0) return status;
    total = static_cast<double>(older[0]);
    used = static_cast<double>(older[2]);
    return 0;
  }

  void read_power(Handle device, GpuReading& gpu) const {
    struct Temperature {
      unsigned version, sensor;
      int celsius;
    } heat{version_of<Temperature>(1), 0, 0};
    gpu.celsius = call_("nvmlDeviceGetTemperatureV", device, &heat) == 0
                      ? Figure(heat.celsius)
                      : query_figure("nvmlDeviceGetTemperature", 1, device, 0);
    gpu.watts = query_figure("nvmlDeviceGetPowerUsage", 1000, device);
    gpu.limit_watts = query_figure("nvmlDeviceGetEnforcedPowerLimit", 1000, device);
    gpu.joules = query_figure<Counter>("nvmlDeviceGetTotalEnergyConsumption", 1000, device);
    Counter reasons = 0;
    if (call_("nvmlDeviceGetCurrentClocksEventReasons", device, &reasons) != 0 &&
        call_("nvmlDeviceGetCurrentClocksThrottleReasons", device, &reasons) != 0) {
      return;
    }
    gpu.throttling.emplace();
    // The bits are nvmlClocksEventReason's. If the GPU is idle (0x1), it loses nothing by having
    // its clocks set low (0x2).
    if ((reasons & 0x1U) != 0) reasons &= ~Counter{0x2};
    for (const auto& [bits, reason] :
         {std::pair(0x2U, throttle::clock_setting), std::pair(0x4U, throttle::power),
          std::pair(0x88U, throttle::hardware), std::pair(0x60U, throttle::heat)}) {
      if ((reasons & bits) != 0) gpu.throttling->insert(reason);
    }
  }

  static void keep(Health& readings, const char* name, Figure reading) {
    if (reading) readings[name] += *reading;
  }

  void read_memory_health(Handle device, Health& readings) const {
    Figure used;
    Figure total;
    read_memory(device, used, total);
    keep(readings, health::gpu_memory, total);
    unsigned enabled = 0;
    unsigned after_reboot = 0;
    if (call_("nvmlDeviceGetEccMode", device, &enabled, &after_reboot) == 0)
      readings[health::ecc_enabled] = enabled;
    for (const auto& [name, type] : {std::pair(health::corrected, 0), {health::uncorrected, 1}}) {
      keep(readings, name,
           query_figure<Counter>("nvmlDeviceGetTotalEccErrors", 1, device, type,
                                 /*NVML_VOLATILE_ECC*/ 0));
    }
    unsigned corrected = 0;
    unsigned uncorrected = 0;
    unsigned pending = 0;
    unsigned failed = 0;
    if (call_("nvmlDeviceGetRemappedRows", device, &corrected, &uncorrected, &pending, &failed) ==
        0) {
      readings[health::remapped_rows] = corrected + uncorrected;
      readings[health::remap_pending] = pending;
      readings[health::remap_failed] = failed;
    } else {
      keep(readings, health::remap_pending,
           query_figure("nvmlDeviceGetRetiredPagesPendingStatus", 1, device));
    }
  }

  void read_link_health(Handle device, Health& readings) const {
    keep(readings, health::pcie_width, query_figure("nvmlDeviceGetCurrPcieLinkWidth", 1, device));
    keep(readings, health::pcie_max_width,
         query_figure("nvmlDeviceGetMaxPcieLinkWidth", 1, device));
    keep(readings, health::pcie_replays, query_figure("nvmlDeviceGetPcieReplayCounter", 1, device));
    // A GPU whose links are all down may deny having any, and must still differ from its peers.
    if (readings.contains(health::gpu_memory)) readings[health::nvlinks_up] = 0;
    constexpr unsigned most_links = 18;
    for (unsigned link = 0; link < most_links; ++link) {
      keep(readings, health::nvlinks_up, query_figure("nvmlDeviceGetNvLinkState", 1, device, link));
      // The counters are those of replays, recoveries, and two kinds of CRC error.
      for (int counter = 0; counter < 4; ++counter) {
        keep(readings, health::nvlink_errors,
             query_figure<Counter>("nvmlDeviceGetNvLinkErrorCounter", 1, device, link, counter));
      }
    }
  }

  void read_load(Handle device, GpuReading& gpu) const {
    std::array<unsigned, 2> pair{};
    if (call_("nvmlDeviceGetUtilizationRates", device, pair.data()) == 0)
      gpu.utilization_percent = pair[0];
    if (call_("nvmlDeviceGetEncoderUtilization", device, pair.data(), &pair[1]) == 0)
      gpu.encoder_percent = pair[0];
    if (call_("nvmlDeviceGetDecoderUtilization", device, pair.data(), &pair[1]) == 0)
      gpu.decoder_percent = pair[0];
    gpu.fan_percent = query_figure("nvmlDeviceGetFanSpeed", 1, device);
    gpu.clock_mhz = query_figure("nvmlDeviceGetClockInfo", 1, device, /*NVML_CLOCK_SM*/ 1);
    gpu.memory_clock_mhz = query_figure("nvmlDeviceGetClockInfo", 1, device, /*NVML_CLOCK_MEM*/ 2);
    add_processes(device, gpu);
    if (call_("nvmlDeviceGetMigMode", device, pair.data(), &pair[1]) == 0 && pair[0] == 1)
      add_instances(device, gpu);
  }

  // Under MIG, memory and processes can be read without privilege only from the instances.
  void add_instances(Handle device, GpuReading& gpu) const {
    const auto most = static_cast<unsigned>(
        query_figure("nvmlDeviceGetMaxMigDeviceCount", 1, device).value_or(0));
    for (unsigned slot = 0; slot < most; ++slot) {
      Handle handle = nullptr;
      if (call_("nvmlDeviceGetMigDeviceHandleByIndex", device, slot, &handle) != 0) continue;
      GpuInstance& instance = gpu.instances.emplace_back();
      instance.name = query_text("nvmlDeviceGetName", handle).value_or("");
      instance.uuid = query_text("nvmlDeviceGetUUID", handle).value_or("");
      read_memory(handle, instance.memory_used_bytes, instance.memory_total_bytes);
      add_processes(handle, gpu);
    }
  }

  /// Returns the newest version of the function that the driver has, and the size of its records.
  [[nodiscard]] std::pair<std::string, std::size_t> process_lister(const std::string& name) const {
    // Drivers from 535.43 to before 535.86 lengthened the record under the same name.
    const bool lengthened = call_.find("nvmlDeviceGetConfComputeMemSizeInfo") != nullptr &&
                            call_.find("nvmlDeviceGetRunningProcessDetailList") == nullptr;
    if (call_.find((name + "_v3").c_str()) != nullptr) return {name + "_v3", lengthened ? 32 : 24};
    if (call_.find((name + "_v2").c_str()) != nullptr) return {name + "_v2", 24};
    return {name, 16};
  }

  void add_processes(Handle device, GpuReading& gpu) const {
    for (const char* name :
         {"nvmlDeviceGetComputeRunningProcesses", "nvmlDeviceGetGraphicsRunningProcesses"}) {
      const auto [function, length] = process_lister(name);
      std::string records;
      unsigned count = 0;
      int status = insufficient_size;
      // The buffer has spare room, since more processes may start between two calls.
      for (int tries = 0; tries < 3 && status == insufficient_size; ++tries) {
        count += 32;
        records.assign(count * std::size_t{32}, '\0');
        status = call_(function.c_str(), device, &count, records.data());
      }
      if (status != 0) continue;
      if (!gpu.processes) gpu.processes.emplace();
      for (std::size_t at = 0; at < count * length; at += length) {
        const Index pid = number_at<std::uint32_t>(records, at);
        const auto bytes = number_at<Counter>(records, at + 8);
        if (std::ranges::count(*gpu.processes, pid, &ProcessReading::pid) > 0) continue;
        gpu.processes->push_back(
            {pid, bytes == ~Counter{0} ? Figure() : Figure(static_cast<double>(bytes))});
      }
    }
  }

  StatusLibrary call_;
  unsigned count_ = 0;
};

}  // namespace

std::unique_ptr<GpuSensors> open_nvml() {
  const StatusLibrary library("libnvidia-ml.so.1");
  return library.loaded() ? std::make_unique<Nvml>(library) : nullptr;
}

}  // namespace residua
