#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <vector>

#include "base/parallel.h"

namespace residua {

/// A number on whose change threads can wait. They spin briefly, and then sleep.
class alignas(64) Signal {
 public:
  [[nodiscard]] int value() const { return value_; }
  void await_change_from(int value, double spin_seconds);
  void advance();

 private:
  std::atomic<int> value_ = 0;
  std::atomic<int> sleepers_ = 0;
};

/// Hands the parts of one loop after another from a leader, which is thread 0, to its helpers.
///
/// Of n threads, thread t starts with the parts t, t + n and so on, so that a kernel finds in the
/// core's cache what the previous kernel left there. A thread that has none left takes another's.
class Team {
 public:
  /// The leader calls this before any helper calls help().
  void open(int threads, bool pinned);
  /// The leader calls this for each loop, and takes parts itself.
  void run(Index parts, PartWork work);
  /// Dismisses the helpers, and waits until all `helpers` have left.
  void close(int helpers);

  /// Runs parts until the team is closed.
  void help(int thread);

 private:
  /// The parts that a thread has yet to begin. Both ends are in one word, so that a helper which is
  /// late for one loop can only ever take a true part of the next.
  struct alignas(64) Queue {
    struct alignas(8) Parts {
      std::uint32_t next, end;
    };
    std::atomic<Parts> parts;
  };

  void run_unbegun_parts(int thread);
  void run_part(Index part);

  std::vector<Queue> queues_;
  double leader_spin_seconds_ = 0;
  PartWork work_;
  std::atomic<bool> closed_ = false;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  Index failed_part_ = 0;
  /// These count what the leader waits for: a loop's parts, or the helpers at the close.
  alignas(64) std::atomic<Index> outstanding_ = 0;
  Signal posted_, finished_;
};

}  // namespace residua
