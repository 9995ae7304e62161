#include "base/ticker.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

namespace residua {

struct Ticker::State {
  std::mutex mutex;
  std::condition_variable changed;
  bool closing = false;
  bool closed = false;
};

Ticker::Ticker(double interval_seconds, std::function<void()> measure,
               std::function<void()> deliver)
    : state_(std::make_shared<State>()) {
  using Clock = std::chrono::steady_clock;
  const auto interval =
      std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(interval_seconds));
  thread_ = std::thread(
      [interval, state = state_, measure = std::move(measure), deliver = std::move(deliver)] {
        for (Clock::time_point due = Clock::now();;) {
          measure();
          std::unique_lock lock(state->mutex);
          if (!state->closing) deliver();
          due = std::max(due + interval, Clock::now() + interval / 2);
          if (!state->changed.wait_until(lock, due, [&] { return state->closing; })) continue;
          state->closed = true;
          state->changed.notify_all();
          return;
        }
      });
}

Ticker::~Ticker() {
  std::unique_lock lock(state_->mutex);
  state_->closing = true;
  state_->changed.notify_all();
  if (state_->changed.wait_for(lock, std::chrono::seconds(2), [&] { return state_->closed; })) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

}  // namespace residua
