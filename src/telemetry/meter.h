#pragma once

#include <functional>
#include <memory>

#include "base/ticker.h"
#include "telemetry/readings.h"

namespace residua {

/// What a device went through in a stretch of work.
struct Consumption {
  Figure joules;
  Figure peak_celsius;
  /// For each reason that was seen, the share of the readings with it.
  std::optional<std::map<std::string, double>> throttling;
};

/// Follows the energy, heat and throttling of one device.
class Meter {
 public:
  /// For the GPU with that UUID, or for the host's processors if it is empty.
  explicit Meter(const std::string& uuid);
  explicit Meter(std::function<Gauges()> read) : read_(std::move(read)) {}

  /// As the maker's tools number the GPU.
  [[nodiscard]] std::optional<Index> gpu_index() const { return gpu_index_; }
  /// The driver's version and the power limit, where they are known.
  [[nodiscard]] const std::map<std::string, std::string>& settings() const { return settings_; }

  /// It reads twice a second from now on, unless the device tells nothing.
  void start();
  /// Since the start.
  [[nodiscard]] Consumption stop();

 private:
  struct Tally;

  std::function<Gauges()> read_ = [] { return Gauges{}; };
  std::optional<Index> gpu_index_;
  std::map<std::string, std::string> settings_;
  std::shared_ptr<Tally> tally_;
  std::unique_ptr<Ticker> ticker_;
};

}  // namespace residua
