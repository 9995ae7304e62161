#include "telemetry/meter.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "telemetry/node_sensors.h"

namespace residua {

struct Meter::Tally {
  void add(const Gauges& now) {
    peak_celsius = std::max(peak_celsius, now.celsius);
    last_joules = now.joules;
    if (!now.throttling) return;
    ++readings;
    for (const std::string& reason : *now.throttling) ++throttled[reason];
  }

  Figure first_joules;
  Figure last_joules;
  Figure peak_celsius;
  double readings = 0;
  std::map<std::string, double> throttled;
};

Meter::Meter(const std::string& uuid) {
  if (uuid.empty()) {
    read_ = [cpu = std::make_shared<CpuSensors>()]() -> Gauges { return cpu->read(Detail::power); };
    return;
  }
  const std::optional<FoundGpu> found = find_gpu(uuid);
  if (!found) return;
  const GpuReading& gpu = found->reading;
  gpu_index_ = gpu.index;
  source_ = gpu.uuid;
  if (const auto version = found->sensors->driver_version()) settings_["GPU driver"] = *version;
  if (gpu.limit_watts) settings_["GPU power limit"] = fmt::format("{:g} W", *gpu.limit_watts);
  read_ = [index = gpu.index, sensors = found->sensors]() -> Gauges {
    return sensors->read(index, Detail::power);
  };
}

void Meter::start() {
  ticker_.reset();
  tally_ = std::make_shared<Tally>();
  const Gauges first = read_();
  tally_->first_joules = first.joules;
  if (!first.joules && !first.celsius && !first.throttling) return;
  // The ticker's first turn is skipped, because it comes at once, before the device is at work.
  const auto latest = std::make_shared<Gauges>();
  ticker_ = std::make_unique<Ticker>(
      0.5,
      [latest, read = read_, begun = false]() mutable {
        if (std::exchange(begun, true)) *latest = read();
      },
      [latest, tally = tally_] { tally->add(*latest); });
}

Consumption Meter::stop() {
  if (!ticker_) return {};
  ticker_.reset();
  Tally& tally = *tally_;
  tally.add(read_());
  Consumption used{std::nullopt, tally.peak_celsius, std::nullopt, source_};
  // A counter that has not moved is too coarse for so short a time, so the energy is unknown.
  if (tally.first_joules && tally.last_joules > tally.first_joules)
    used.joules = tally.last_joules.value() - *tally.first_joules;
  if (tally.readings == 0) return used;
  used.throttling.emplace();
  for (const auto& [reason, count] : tally.throttled)
    (*used.throttling)[reason] = count / tally.readings;
  return used;
}

}  // namespace residua
