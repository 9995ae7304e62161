#include "telemetry/cpu_sensors.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <numeric>
#include <sstream>
#include <utility>

#include "base/environment.h"
#include "base/machine.h"
#include "base/text.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

Figure number_from(const fs::path& file) { return parse_real(read_field(file, "").value_or("")); }

Figure memory_field(const fs::path& root, std::string_view key) {
  double kibibytes = 0;
  if (std::istringstream(read_field(root / "proc/meminfo", key).value_or("")) >> kibibytes)
    return kibibytes * 1024;
  return std::nullopt;
}

}  // namespace

CpuSensors::CpuSensors(fs::path root) : root_(std::move(root)), name_(cpu_model_name()) {
  for (const fs::path& zone : entries_like(root_ / "sys/class/powercap", "intel-rapl:")) {
    if (read_field(zone / "name", "package")) energy_counters_.push_back({zone});
  }
  for (const fs::path& chip : entries_like(root_ / "sys/class/hwmon", "hwmon")) {
    for (const char* driver : {"coretemp", "k10temp", "zenpower", "cpu_thermal"}) {
      if (read_field(chip / "name", driver)) thermometers_.push_back(chip / "temp1_input");
    }
  }
  for (const fs::path& processor : entries_like(root_ / "sys/devices/system/cpu", "cpu")) {
    const fs::path counter = processor / "thermal_throttle/package_throttle_count";
    const Figure package = number_from(processor / "topology/physical_package_id");
    if (package && !throttle_counters_.contains(*package) && number_from(counter))
      throttle_counters_[*package] = counter;
  }
}

CpuReading CpuSensors::read(Detail detail) {
  CpuReading cpu;
  cpu.name = name_;
  read_energy(cpu);
  for (const fs::path& file : thermometers_) {
    if (const Figure thousandths = number_from(file))
      cpu.celsius = std::max(cpu.celsius, Figure(*thousandths / 1000));
  }
  Figure events;
  for (const auto& [package, file] : throttle_counters_)
    events = events.value_or(0) + number_from(file).value_or(0);
  if (const Figure before = std::exchange(throttle_events_, events)) {
    cpu.throttling.emplace();
    if (events > before) cpu.throttling->insert(throttle::heat);
  }
  if (detail == Detail::all) read_load(cpu);
  return cpu;
}

// Since Linux 5.10 only root may read RAPL's energy counters, unless the site has opened them.
void CpuSensors::read_energy(CpuReading& cpu) {
  double microjoules = 0;
  for (EnergyCounter& counter : energy_counters_) {
    const Figure now = number_from(counter.folder / "energy_uj");
    if (!now) return;
    const double used = *now - std::exchange(counter.microjoules, now).value_or(*now);
    microjoules += used;
    if (used < 0)  // The counter has wrapped around.
      microjoules += number_from(counter.folder / "max_energy_range_uj").value_or(-used);
  }
  if (energy_counters_.empty()) return;
  const double seconds = since_read_.lap();
  if (joules_) cpu.watts = microjoules / 1e6 / seconds;
  cpu.joules = joules_ = joules_.value_or(0) + microjoules / 1e6;
}

void CpuSensors::read_load(CpuReading& cpu) {
  std::ifstream stat(root_ / "proc/stat");
  // The columns are user, nice, system, idle, iowait, irq, softirq and steal.
  std::array<double, 8> ticks{};
  for (std::string line; std::getline(stat, line) && line.starts_with("cpu");) {
    if (!line.starts_with("cpu ")) {
      ++cpu.processors;
      continue;
    }
    std::istringstream fields(line.substr(3));
    for (double& count : ticks) fields >> count;
  }
  const double all = std::accumulate(ticks.begin(), ticks.end(), 0.0);
  const double busy = all - ticks[3] - ticks[4];
  if (all_ticks_ && all > *all_ticks_)
    cpu.utilization_percent =
        std::clamp(100 * (busy - busy_ticks_) / (all - *all_ticks_), 0., 100.);
  all_ticks_ = all;
  busy_ticks_ = busy;

  cpu.memory_total_bytes = memory_field(root_, "MemTotal:");
  if (const Figure unused = memory_field(root_, "MemAvailable:"); unused && cpu.memory_total_bytes)
    cpu.memory_used_bytes = *cpu.memory_total_bytes - *unused;
  if (const Figure kilohertz =
          number_from(root_ / "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq")) {
    cpu.clock_mhz = *kilohertz / 1000;
  }
}

}  // namespace residua
