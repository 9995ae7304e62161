#include "telemetry/cpu_sensors.h"

#include "support/helpers.h"
#include "telemetry/meter.h"

namespace residua::testing {
namespace {

TEST(CpuSensors, WhatTheKernelDoesNotShowIsUnknown) {
  const ScratchFolder root;
  root.write("sys/class/powercap/intel-rapl:0/name", "package-0\n");
  CpuSensors sensors(root.path());
  std::ignore = sensors.read(Detail::all);
  const CpuReading cpu = sensors.read(Detail::all);
  for (const Figure& figure : {cpu.utilization_percent, cpu.memory_used_bytes, cpu.celsius,
                               cpu.watts, cpu.joules, cpu.clock_mhz})
    EXPECT_EQ(figure, std::nullopt);
  EXPECT_EQ(cpu.throttling, std::nullopt);
}

TEST(CpuSensors, CountersBecomeDifferencesAcrossAWrap) {
  const ScratchFolder root;
  const auto set = [&](const char* stat, const char* first, const char* second,
                       const char* events) {
    root.write("proc/stat", fmt::format("cpu  {}\ncpu0 1\ncpu1 1\nintr 5\n", stat));
    root.write("sys/class/powercap/intel-rapl:0/energy_uj", first);
    root.write("sys/class/powercap/intel-rapl:1/energy_uj", second);
    root.write("sys/devices/system/cpu/cpu0/thermal_throttle/package_throttle_count", events);
  };
  for (const auto& [file, text] : std::map<std::string, std::string>{
           {"proc/meminfo", "MemTotal:  1000 kB\nMemAvailable:  250 kB\n"},
           {"sys/class/powercap/intel-rapl:0/name", "package-0\n"},
           {"sys/class/powercap/intel-rapl:0:0/name", "dram\n"},
           {"sys/class/powercap/intel-rapl:1/name", "package-1\n"},
           {"sys/class/powercap/intel-rapl:1/max_energy_range_uj", "10000000\n"},
           {"sys/class/hwmon/hwmon0/name", "nvme\n"},
           {"sys/class/hwmon/hwmon0/temp1_input", "99000\n"},
           {"sys/class/hwmon/hwmon1/name", "coretemp\n"},
           {"sys/class/hwmon/hwmon1/temp1_input", "61500\n"},
           {"sys/devices/system/cpu/cpu0/topology/physical_package_id", "0\n"}}) {
    root.write(file, text);
  }
  set("100 0 0 100 0 0 0 0", "1000000", "9000000", "7");
  CpuSensors sensors(root.path());
  std::ignore = sensors.read(Detail::all);
  set("150 0 25 120 5 0 0 0", "4000000", "1000000", "8");
  const CpuReading cpu = sensors.read(Detail::all);
  EXPECT_EQ(cpu.utilization_percent, 75);
  EXPECT_EQ(cpu.processors, 2);
  EXPECT_EQ(cpu.memory_used_bytes, 750 * 1024);
  EXPECT_EQ(cpu.celsius, 61.5);
  EXPECT_EQ(cpu.joules, 3 + 2);
  EXPECT_THAT(cpu.throttling.value(), ElementsAre(throttle::heat));
  EXPECT_TRUE(sensors.read(Detail::power).throttling.value().empty());
}

TEST(Meter, GivesTheEnergyBetweenItsStartAndItsStop) {
  std::atomic<double> joules = 100;
  Meter meter([&] {
    Gauges gauges;
    gauges.joules = joules.load();
    return gauges;
  });
  meter.start();
  EXPECT_EQ(meter.stop().joules, std::nullopt);
  joules = 200;
  meter.start();
  joules = 230;
  const Consumption used = meter.stop();
  EXPECT_EQ(used.joules, 30);
  EXPECT_EQ(used.throttling, std::nullopt);
}

}  // namespace
}  // namespace residua::testing
