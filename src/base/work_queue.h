#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "base/index.h"

namespace residua {

/// Starts up to `count` threads that run `work`, which any one of them must be able to do alone. It
/// fails, blaming `option` if one is given, only if none starts.
[[nodiscard]] std::vector<std::thread> start_workers(int count, const std::function<void()>& work,
                                                     std::string_view option = "");

/// A pool of threads that take jobs in order, share out each job's pieces, and sleep when there are
/// none.
class WorkQueue {
 public:
  struct Job;
  using Ticket = std::shared_ptr<Job>;

  explicit WorkQueue(int threads);
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;
  ~WorkQueue();

  [[nodiscard]] Ticket submit(Index pieces, std::function<void(Index piece)> work);
  [[nodiscard]] bool done(const Ticket& ticket);
  /// Waits for all of the job's pieces, and rethrows what one of them threw.
  void wait(const Ticket& ticket);
  /// Drops the pieces that have not begun, and waits for the others.
  void cancel_all();

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable work_came_;
  std::condition_variable work_ended_;
  std::deque<Ticket> waiting_;
  Index running_ = 0;
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace residua
