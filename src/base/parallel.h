// The one pool of threads that kernels, oneDNN and the loader share. Its threads are OpenMP's,
// because oneDNN uses those, but they get their work from a Team (team.h).
#pragma once

#include <algorithm>
#include <vector>

#include "base/index.h"

namespace residua {

/// Sizes the calling thread's pool. Unless `processors` is empty, it names one for each thread,
/// to which hold_threads() pins that thread.
void set_thread_count(int threads, std::vector<int> processors = {});
[[nodiscard]] int thread_count();

/// A copy of what set_thread_count() last gave the calling thread.
class PoolSize {
 public:
  PoolSize();
  /// Sizes the calling thread's pool alike.
  void apply() const { set_thread_count(threads_, processors_); }

 private:
  int threads_;
  std::vector<int> processors_;
};

/// From now on, a thread ends its pool before it forks. The child would otherwise wait for ever for
/// threads that it does not have.
void end_pools_before_forking();

/// Returns the number of the thread that runs the calling part, which is below thread_count(). Any
/// thread may run any part, so this may choose a buffer but must never affect a result.
[[nodiscard]] int thread_index();

/// Refers to a function of a part's number, without owning or copying it.
class PartWork {
 public:
  PartWork() = default;
  template <class Work>
  explicit PartWork(const Work* work)
      : work_(work),
        call_([](const void* erased, Index part) { (*static_cast<const Work*>(erased))(part); }) {}

  void operator()(Index part) const { call_(work_, part); }

 private:
  const void* work_ = nullptr;
  void (*call_)(const void*, Index) = nullptr;
};

namespace detail {
void run_parts(Index parts, PartWork work);
void hold_threads(PartWork work);
}  // namespace detail

/// Calls `work(part)` for each part in [0, parts) on the pool, lower parts first. If parts throw,
/// the exception of the lowest part is rethrown once all have ended.
template <class Work>
void parallel_parts(Index parts, const Work& work) {
  detail::run_parts(parts, PartWork(&work));
}

/// Returns how many parts to make of `count` items, each of at least `least` items unless there is
/// only one for each thread. With a few parts each, a thread that is ahead can relieve another.
[[nodiscard]] Index parts_for(Index count, Index least);

/// Calls `work(Range)` on one piece of [0, count) per thread.
template <class Work>
void parallel_for(Index count, const Work& work) {
  const Index parts = std::min<Index>(count, thread_count());
  parallel_parts(parts, [&](Index part) { work(share_of(count, part, parts)); });
}

/// Calls `work` on this thread while the others stand by for its parallel loops. Such a loop waits
/// only for the threads that have begun a part, so a core that is busy elsewhere does not hold it
/// up. `work` must not call oneDNN, whose own loops would find no thread free.
template <class Work>
void hold_threads(const Work& work) {
  const auto once = [&](Index /*part*/) { work(); };
  detail::hold_threads(PartWork(&once));
}
[[nodiscard]] bool threads_are_held();

/// Models the time that this thread's work would take if each of the pool's threads had a core of
/// its own. While one exists, parallel loops run their parts one after the other, and charge each
/// part's processor time to the thread that would have been free first. The critical path is the
/// time outside the loops plus each loop's longest thread.
class CriticalPath {
 public:
  CriticalPath();
  CriticalPath(const CriticalPath&) = delete;
  CriticalPath& operator=(const CriticalPath&) = delete;
  ~CriticalPath();

  /// Returns the path's seconds since the last call, or else since the start.
  double lap();

 private:
  friend void detail::run_parts(Index parts, PartWork work);
  void run_parts(Index parts, PartWork work);

  std::vector<double> busy_seconds_;
  /// This is the thread's processor time at the lap's start, plus what other threads would have
  /// done meanwhile.
  double start_;
};

}  // namespace residua
