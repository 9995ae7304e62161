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
  /// This maps each reason that was seen to the share of the readings that showed it.
  std::optional<std::map<std::string, double>> throttling;
  /// This names the sensors within the host: a card's UUID, or empty text for the processors. The
  /// tiles of a card have the same sensors.
  std::string source = {};
};

/// Follows the energy, heat and throttling of one device.
class Meter {
 public:
  /// Follows the GPU with that UUID, or the host's processors if `uuid` is empty.
  explicit Meter(const std::string& uuid);
  explicit Meter(std::function<Gauges()> read) : read_(std::move(read)) {}

  /// Returns the GPU's number in its maker's tools, such as nvidia-smi.
  [[nodiscard]] std::optional<Index> gpu_index() const { return gpu_index_; }
  /// Returns the driver's version and the power limit, where they are known.
  [[nodiscard]] const std::map<std::string, std::string>& settings() const { return settings_; }

  /// Starts reading twice a second on another thread, unless the device has nothing to read.
  void start();
  /// Returns what the device has used since start().
  [[nodiscard]] Consumption stop();

 private:
  struct Tally;

  std::function<Gauges()> read_ = [] { return Gauges{}; };
  std::optional<Index> gpu_index_;
  std::string source_;
  std::map<std::string, std::string> settings_;
  std::shared_ptr<Tally> tally_;
  std::unique_ptr<Ticker> ticker_;
};

}  // namespace residua
