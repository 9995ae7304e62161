#pragma once

#include <atomic>
#include <mutex>

#include "report/console.h"
#include "residua/commands.h"
#include "train/setup.h"

namespace residua {

/// Passes a command's events to a caller's listener and to the console, and stops the command when
/// the listener says so. Training is asked to stop, so that it saves. Other work has nothing to
/// save and is left by an exception, but only in a single process, as other ranks would wait on.
class EventRelay {
 public:
  /// The console is silenced unless the call asks for it.
  EventRelay(const commands::Call& call, Console& console, const World& world);

  // Neither of these may outlive the relay.
  [[nodiscard]] EventSink sink();
  [[nodiscard]] RunControl control() const;

  /// Runs the command, and then throws the listener's exception if there was one.
  void run(const std::function<void()>& command);

 private:
  void relay(const Event& happened);
  [[nodiscard]] std::optional<commands::Event> translate(const Event& happened);

  const commands::Listener& listener_;
  EventSink console_;
  const World& world_;
  std::mutex mutex_;
  std::optional<event::TrainingStarted> training_;
  std::atomic<bool> stopping_ = false;
  std::exception_ptr thrown_;
};

}  // namespace residua
