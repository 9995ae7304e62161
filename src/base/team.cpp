#include "base/team.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <limits>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"

namespace residua {
namespace {

// Waking takes tens of microseconds, and most waits within a step are shorter than this.
constexpr double brief_spin_seconds = 200e-6;
// A pinned leader that slept would draw another process to its core, and then hold up every loop.
// So it outwaits a helper that has lost its own core for a time slice.
constexpr double pinned_spin_seconds = 5e-3;
// A helper that loses its core within a part holds up the loop. So it offers the core between
// parts, before its time slice ends, and the others then take its share.
constexpr double helper_turn_seconds = 1.2e-3;

/// Tells the processor that this thread is spinning, so that it favours the core's other thread.
void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

// This calls futex itself because std::atomic::wait first yields, which beside a busy process gives
// away a whole time slice.
void Signal::await_change_from(int value, double spin_seconds) {
  for (const Stopwatch clock; value_ == value && clock.seconds() < spin_seconds;) relax();
  while (value_ == value) {
    ++sleepers_;
    syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, value, nullptr);
    --sleepers_;
  }
}

void Signal::advance() {
  ++value_;
  if (sleepers_ > 0)
    syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, std::numeric_limits<int>::max());
}

void Team::open(int threads, bool pinned) {
  leader_spin_seconds_ = pinned ? pinned_spin_seconds : brief_spin_seconds;
  if (std::ssize(queues_) != threads) queues_ = std::vector<Queue>(threads);
  closed_ = false;
}

void Team::run(Index parts, PartWork work) {
  require(parts <= std::numeric_limits<int>::max(), "a loop's parts can be numbered in 31 bits");
  const int finished_before = finished_.value();
  work_ = work;
  failed_part_ = parts;
  outstanding_ = parts;
  const auto end = static_cast<std::uint32_t>(parts);
  for (std::uint32_t first = 0; first < end && first < queues_.size(); ++first)
    queues_[first].parts.store({first, end}, std::memory_order_release);
  posted_.advance();
  run_unbegun_parts(0);
  finished_.await_change_from(finished_before, leader_spin_seconds_);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Team::close(int helpers) {
  const int finished_before = finished_.value();
  outstanding_ = helpers;
  closed_ = true;
  posted_.advance();
  if (helpers > 0) finished_.await_change_from(finished_before, leader_spin_seconds_);
}

void Team::help(int thread) {
  for (int seen = posted_.value(); !closed_; seen = posted_.value()) {
    run_unbegun_parts(thread);
    posted_.await_change_from(seen, brief_spin_seconds);
  }
  if (--outstanding_ == 0) finished_.advance();
}

void Team::run_unbegun_parts(int thread) {
  thread_local Stopwatch turn;
  const auto threads = static_cast<std::uint32_t>(queues_.size());
  for (std::uint32_t i = 0; i < threads && outstanding_ > 0; ++i) {
    std::atomic<Queue::Parts>& queue = queues_[(thread + i) % threads].parts;
    for (Queue::Parts parts = queue; parts.next < parts.end;) {
      if (!queue.compare_exchange_weak(parts, {parts.next + threads, parts.end})) continue;
      run_part(parts.next);
      if (thread > 0 && turn.seconds() > helper_turn_seconds) {
        sched_yield();
        turn.lap();
      }
      parts = queue;
    }
  }
}

void Team::run_part(Index part) {
  try {
    work_(part);
  } catch (...) {
    const std::scoped_lock lock(failure_mutex_);
    if (part < failed_part_) {
      failed_part_ = part;
      failure_ = std::current_exception();
    }
  }
  if (--outstanding_ == 0) finished_.advance();
}

}  // namespace residua
