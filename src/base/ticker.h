#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace residua {

/// Does something at once and then at intervals, on a thread of its own, for as long as it lives.
class Ticker {
 public:
  /// `measure` may hang, as a call to a failing driver does. The destructor then detaches the
  /// thread, so `measure` must own all that it uses. `deliver` follows each measurement, but never
  /// runs after the destructor.
  Ticker(double interval_seconds, std::function<void()> measure, std::function<void()> deliver);
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker();

 private:
  struct State;

  std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace residua
