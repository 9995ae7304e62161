#include "comm/watchdog.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/stopwatch.h"
#include "base/text.h"

namespace residua {
namespace {

using namespace std::chrono_literals;

/// A rank that has failed waits this many seconds for the others, so that a shared error is printed
/// once.
constexpr double failure_grace = 2;
/// A job that has failed gets this many seconds to leave MPI.
constexpr double exit_grace = 5;
/// A healthy MPI can take a few seconds to start.
constexpr double min_start_timeout = 5;

bool failed(const Peer& peer) { return peer.last.error.front() != '\0'; }

Heartbeat heartbeat_of(int rank, Activity activity, const ExitStatus& status) {
  Heartbeat beat{rank, activity, 0, status.code};
  status.error.copy(beat.error.data(), beat.error.size() - 1);
  return beat;
}

void print_error(const std::string& text) {
  const std::string line = fmt::format("error: {}\n", printable(text));
  // This bypasses stdio, whose lock a stuck thread may hold.
  std::ignore = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace

Watchdog::Watchdog(const ResiduaMpi& mpi, const LaunchEnvironment& launch, double timeout,
                   Mailbox& mailbox)
    : mpi_(mpi),
      markers_(launch),
      timeout_(timeout),
      parent_(getppid()),
      mailbox_(mailbox),
      rank_(launch.rank),
      monitor_thread_([this] { monitor(); }) {}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  if (heartbeat_thread_.joinable()) heartbeat_thread_.join();
  monitor_thread_.join();
}

void Watchdog::begin_heartbeats(int rank, const std::vector<std::string>& names) {
  const std::scoped_lock lock(mutex_);
  rank_ = rank;
  for (const std::string& name : names) peers_.push_back({name});
  peers_[rank].last.rank = rank;
  heartbeat_thread_ = std::thread([this] { exchange_heartbeats(); });
}

Activity Watchdog::set_activity(Activity activity) {
  const std::scoped_lock lock(mutex_);
  if (peers_.empty()) return activity;
  peers_[rank_].last.seconds = 0;
  return std::exchange(peers_[rank_].last.activity, activity);
}

void Watchdog::set_failure(const ExitStatus& own) {
  const std::scoped_lock lock(mutex_);
  peers_[rank_].last = heartbeat_of(rank_, peers_[rank_].last.activity, own);
}

void Watchdog::set_timeout(double seconds) {
  const std::scoped_lock lock(mutex_);
  timeout_ = seconds;
}

bool Watchdog::leader_has_ended() {
  const std::scoped_lock lock(mutex_);
  return peers_.front().last.activity == Activity::ended;
}

ExitStatus Watchdog::end(const ExitStatus& own) {
  std::unique_lock lock(mutex_);
  peers_[rank_].last = heartbeat_of(rank_, Activity::ended, own);
  changed_.notify_all();
  changed_.wait(lock, [this] { return job_status_.has_value(); });
  lock.unlock();
  heartbeat_thread_.join();
  return job_status_.value();
}

void Watchdog::abort_after_mpi_error() {
  std::unique_lock lock(mutex_);
  // The likely cause is a dead rank. Waiting lets its silence grow long enough to name it.
  const double silence_limit = std::min(timeout_, 3.0);
  lock.unlock();
  std::this_thread::sleep_for(std::chrono::duration<double>(silence_limit + 0.2));
  lock.lock();
  abort_job(
      find_failure(silence_limit)
          .value_or(ExitStatus{
              1, fmt::format("{}: MPI reported a failure. Check the network.", lost_contact)}));
}

void Watchdog::exchange_heartbeats() {
  // These are the ranks to which this round's heartbeat has yet to be sent.
  std::vector<int> recipients;
  Stopwatch since_round;
  std::optional<Heartbeat> final_beat;
  const auto dismissing = [&] { return rank_ == 0 && final_beat; };
  while (!dismissing() || !recipients.empty()) {
    if (!dismissing() && receive_heartbeats()) return;
    std::unique_lock lock(mutex_);
    Heartbeat own = peers_[rank_].last;
    const bool finished = rank_ == 0 ? all_ended() : own.activity == Activity::ended;
    if (!final_beat && (finished || since_round.seconds() > std::min(timeout_ / 5, 1.0))) {
      since_round.lap();
      recipients.resize(rank_ == 0 ? peers_.size() - 1 : 1);
      std::iota(recipients.begin(), recipients.end(), rank_ == 0 ? 1 : 0);
      if (finished)
        final_beat =
            rank_ == 0 ? Heartbeat{0, Activity::dismissed, 0, combined_status().code} : own;
    }
    lock.unlock();
    own = final_beat.value_or(own);
    std::erase_if(recipients, [&](int rank) { return mpi_.send_note(rank, &own) != 0; });
    if (recipients.empty() && !final_beat) {
      mailbox_.send_pieces(rank_,
                           [&](const Heartbeat& piece) { return mpi_.send_note(0, &piece) != 0; });
    }
    std::this_thread::sleep_for(own.activity >= Activity::ended ? 2ms : 50ms);
  }
  const std::scoped_lock lock(mutex_);
  set_job_status(combined_status());
}

bool Watchdog::receive_heartbeats() {
  for (Heartbeat beat; mpi_.receive_note(&beat) != 0;) {
    if (beat.activity == Activity::mail) {
      mailbox_.receive_piece(beat);
      continue;
    }
    const std::scoped_lock lock(mutex_);
    peers_.at(beat.rank).last = beat;
    peers_.at(beat.rank).silent_seconds = 0;
    if (beat.activity != Activity::dismissed) continue;
    set_job_status({beat.code});
    return true;
  }
  return false;
}

void Watchdog::set_job_status(ExitStatus status) {
  job_status_ = std::move(status);
  ended_at_ = seconds_;
  changed_.notify_all();
}

void Watchdog::monitor() {
  bool marked = false;
  Stopwatch clock;
  std::unique_lock lock(mutex_);
  const double start_timeout = std::max(timeout_, min_start_timeout);
  while (!changed_.wait_for(lock, 100ms, [this] { return closing_; })) {
    // A longer gap means that this process was suspended, which is not the other ranks' fault.
    advance_clocks(std::min(clock.lap(), 0.5));
    if (getppid() != parent_) abort_job({1, fmt::format("{} with the launcher.", lost_contact)});
    if (job_status_) {
      if (seconds_ - ended_at_ > (job_status_->code == 0 ? timeout_ : exit_grace))
        _exit(job_status_->code);
    } else if (!peers_.empty()) {
      // The timeouts are staggered, so that only one rank reports the loss of rank 0.
      if (const auto found = find_failure(timeout_ + 0.2 * std::min(rank_, 10))) abort_job(*found);
    } else if (seconds_ > start_timeout + 0.2 * std::min(rank_, 10)) {
      print_error(fmt::format("{}: MPI did not start within {:g} s (--stall-timeout). {}",
                              lost_contact, start_timeout,
                              markers_.describe_missing(start_timeout + 5)));
      _exit(1);
    } else if (seconds_ > start_timeout / 2 && !std::exchange(marked, true)) {
      lock.unlock();
      markers_.mark_own_rank();
      lock.lock();
    }
  }
}

void Watchdog::advance_clocks(double seconds) {
  seconds_ += seconds;
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    Peer& peer = peers_[rank];
    // Nothing is expected from this rank itself, or from one that has ended, except for rank 0.
    const bool sends_nothing =
        rank == rank_ || (rank != 0 && peer.last.activity == Activity::ended);
    if (sends_nothing) {
      peer.last.seconds += static_cast<float>(seconds);
    } else if (rank_ == 0 || rank == 0) {
      peer.silent_seconds += seconds;
    }
  }
}

std::optional<ExitStatus> Watchdog::find_failure(double timeout) const {
  if (const auto silence = find_silence(peers_, timeout)) return ExitStatus{1, *silence};
  if (rank_ != 0 || all_ended()) return std::nullopt;
  const auto overdue = [](const Peer& peer) {
    return failed(peer) && peer.last.seconds > failure_grace;
  };
  if (std::ranges::any_of(peers_, overdue)) return combined_status();
  if (const auto standstill = find_standstill(peers_, timeout)) return ExitStatus{1, *standstill};
  return std::nullopt;
}

ExitStatus Watchdog::combined_status() const {
  const auto first = std::ranges::find_if(peers_, failed);
  if (first == peers_.end()) return {peers_.front().last.code};
  const std::string error = first->last.error.data();
  const bool shared = std::ranges::all_of(
      peers_, [&](const Peer& peer) { return peer.last.error.data() == error; });
  return {first->last.code, shared ? error : fmt::format("{}: {}", first->name, error)};
}

bool Watchdog::all_ended() const {
  return std::ranges::all_of(
      peers_, [](const Peer& peer) { return peer.last.activity == Activity::ended; });
}

void Watchdog::abort_job(const ExitStatus& status) const {
  print_error(status.error);
  // MPI_Abort may itself wait for a rank or a host that is gone.
  std::thread([this, code = status.code] { mpi_.abort(code); }).detach();
  std::this_thread::sleep_for(1500ms);
  _exit(status.code);
}

}  // namespace residua
