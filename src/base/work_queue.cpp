#include "base/work_queue.h"

#include <system_error>

#include "base/error.h"

namespace residua {

std::vector<std::thread> start_workers(int count, const std::function<void()>& work,
                                       std::string_view option) {
  std::vector<std::thread> workers;
  workers.reserve(count);
  try {
    for (int i = 0; i < count; ++i) workers.emplace_back(work);
  } catch (const std::system_error& error) {
    if (workers.empty())
      fail(for_option(option), "cannot start a thread: {}.", error.what(),
           Remedy("Check ulimit -u and -v."));
  }
  return workers;
}

struct WorkQueue::Job {
  Index pieces = 0;
  std::function<void(Index)> work;
  Index begun = 0;
  Index ended = 0;
  std::exception_ptr failure = {};
};

WorkQueue::WorkQueue(int threads) : threads_(start_workers(threads, [this] { serve(); })) {}

WorkQueue::~WorkQueue() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  work_came_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

WorkQueue::Ticket WorkQueue::submit(Index pieces, std::function<void(Index)> work) {
  auto job = std::make_shared<Job>(Job{pieces, std::move(work)});
  const std::scoped_lock lock(mutex_);
  if (pieces > 0) waiting_.push_back(job);
  work_came_.notify_all();
  return job;
}

bool WorkQueue::done(const Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  return ticket->ended == ticket->pieces;
}

void WorkQueue::wait(const Ticket& ticket) {
  std::unique_lock lock(mutex_);
  work_ended_.wait(lock, [&] { return ticket->ended == ticket->pieces; });
  if (ticket->failure) std::rethrow_exception(ticket->failure);
}

void WorkQueue::cancel_all() {
  std::unique_lock lock(mutex_);
  waiting_.clear();
  work_ended_.wait(lock, [this] { return running_ == 0; });
}

void WorkQueue::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    work_came_.wait(lock, [this] { return closing_ || !waiting_.empty(); });
    if (closing_) return;
    const Ticket job = waiting_.front();
    const Index piece = job->begun++;
    if (job->begun == job->pieces) waiting_.pop_front();
    ++running_;
    lock.unlock();
    std::exception_ptr failure;
    try {
      job->work(piece);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure) job->failure = failure;
    --running_;
    if (++job->ended == job->pieces || (running_ == 0 && waiting_.empty())) {
      work_ended_.notify_all();
    }
  }
}

}  // namespace residua
