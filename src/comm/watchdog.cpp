#include "comm/watchdog.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/stopwatch.h"
#include "base/text.h"
#include "comm/roll_call.h"

namespace residua {
namespace {

using namespace std::chrono_literals;

/// How long a rank that has failed waits for the others to fail too.
constexpr double failure_grace = 2;
constexpr double exit_grace = 5;
/// A healthy MPI can take a few seconds to start.
constexpr double least_start_timeout = 5;

bool failed(const Peer& peer) { return peer.last.error.front() != '\0'; }

void print_error(const std::string& text) {
  const std::string line = fmt::format("error: {}\n", printable(text));
  // Not through stdio, whose lock a stuck thread may hold.
  std::ignore = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace

Watchdog::Watchdog(const ResiduaMpi& mpi, LaunchEnvironment launch, double timeout,
                   Mailbox& mailbox)
    : mpi_(mpi),
      launch_(std::move(launch)),
      timeout_(timeout),
      parent_(getppid()),
      mailbox_(mailbox),
      judge_([this] { judge(); }) {}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  if (messenger_.joinable()) messenger_.join();
  judge_.join();
}

void Watchdog::begin_heartbeats(int rank, const std::vector<std::string>& names) {
  const std::scoped_lock lock(mutex_);
  rank_ = rank;
  for (const std::string& name : names) peers_.push_back({name});
  peers_[rank].last.rank = rank;
  messenger_ = std::thread([this] { pass_heartbeats(); });
}

Activity Watchdog::set_activity(Activity activity) {
  const std::scoped_lock lock(mutex_);
  if (peers_.empty()) return activity;
  peers_[rank_].last.seconds = 0;
  return std::exchange(peers_[rank_].last.activity, activity);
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
  Heartbeat& beat = peers_[rank_].last;
  beat = {rank_, Activity::ended, 0, own.code};
  own.error.copy(beat.error.data(), beat.error.size() - 1);
  changed_.notify_all();
  changed_.wait(lock, [this] { return ending_.has_value(); });
  lock.unlock();
  messenger_.join();
  return ending_.value();
}

void Watchdog::give_up() {
  std::unique_lock lock(mutex_);
  const double patience = std::min(timeout_, 3.0);
  lock.unlock();
  std::this_thread::sleep_for(std::chrono::duration<double>(patience + 0.2));
  lock.lock();
  abort_job(verdict(patience).value_or(
      ExitStatus{1, fmt::format("{}: MPI reported a failure. Check the network.", lost_contact)}));
}

void Watchdog::pass_heartbeats() {
  std::vector<int> owed;
  Stopwatch since_round;
  // Nobody sends after its last word, so that no note is left unread when MPI finishes.
  std::optional<Heartbeat> last_word;
  const auto dismissing = [&] { return rank_ == 0 && last_word; };
  while (!dismissing() || !owed.empty()) {
    if (!dismissing() && receive_heartbeats()) return;
    std::unique_lock lock(mutex_);
    Heartbeat own = peers_[rank_].last;
    const bool finished = rank_ == 0 ? all_ended() : own.activity == Activity::ended;
    if (!last_word && (finished || since_round.seconds() > std::min(timeout_ / 5, 1.0))) {
      since_round.lap();
      owed.resize(rank_ == 0 ? peers_.size() - 1 : 1);
      std::iota(owed.begin(), owed.end(), rank_ == 0 ? 1 : 0);
      if (finished)
        last_word = rank_ == 0 ? Heartbeat{0, Activity::dismissed, 0, outcome().code} : own;
    }
    lock.unlock();
    own = last_word.value_or(own);
    std::erase_if(owed, [&](int rank) { return mpi_.send_note(rank, &own) != 0; });
    if (owed.empty() && !last_word) {
      mailbox_.send_pieces(rank_,
                           [&](const Heartbeat& piece) { return mpi_.send_note(0, &piece) != 0; });
    }
    std::this_thread::sleep_for(own.activity >= Activity::ended ? 2ms : 50ms);
  }
  const std::scoped_lock lock(mutex_);
  settle(outcome());
}

bool Watchdog::receive_heartbeats() {
  for (Heartbeat beat; mpi_.receive_note(&beat) != 0;) {
    if (beat.activity == Activity::posting) {
      mailbox_.receive_piece(beat);
      continue;
    }
    const std::scoped_lock lock(mutex_);
    peers_.at(beat.rank).last = beat;
    peers_.at(beat.rank).silent_seconds = 0;
    if (beat.activity != Activity::dismissed) continue;
    settle({beat.code});
    return true;
  }
  return false;
}

void Watchdog::settle(ExitStatus ending) {
  ending_ = std::move(ending);
  ended_at_ = seconds_;
  changed_.notify_all();
}

void Watchdog::judge() {
  const RollCall roll_call(launch_);
  bool signed_in = false;
  Stopwatch clock;
  std::unique_lock lock(mutex_);
  const double start_timeout = std::max(timeout_, least_start_timeout);
  while (!changed_.wait_for(lock, 100ms, [this] { return closing_; })) {
    let_time_pass(std::min(clock.lap(), 0.5));
    if (getppid() != parent_) abort_job({1, fmt::format("{} with the launcher.", lost_contact)});
    if (ending_) {
      if (seconds_ - ended_at_ > (ending_->code == 0 ? timeout_ : exit_grace)) _exit(ending_->code);
    } else if (!peers_.empty()) {
      // If rank 0 is lost, the first to say so spares the log the others.
      if (const auto found = verdict(timeout_ + 0.2 * std::min(rank_, 10))) abort_job(*found);
    } else if (seconds_ > start_timeout + 0.2 * std::min(launch_.rank, 10)) {
      print_error(fmt::format("{}: MPI did not start within {:g} s (--stall-timeout). {}",
                              lost_contact, start_timeout, roll_call.absentees(start_timeout + 5)));
      _exit(1);
    } else if (seconds_ > start_timeout / 2 && !std::exchange(signed_in, true)) {
      lock.unlock();
      roll_call.sign();
      lock.lock();
    }
  }
}

void Watchdog::let_time_pass(double seconds) {
  seconds_ += seconds;
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    Peer& peer = peers_[rank];
    // Those who have ended send no more, except for rank 0.
    const bool quiet = rank == rank_ || (rank != 0 && peer.last.activity == Activity::ended);
    if (quiet) {
      peer.last.seconds += static_cast<float>(seconds);
    } else if (rank_ == 0 || rank == 0) {
      peer.silent_seconds += seconds;
    }
  }
}

std::optional<ExitStatus> Watchdog::verdict(double timeout) const {
  if (const auto silence = find_silence(peers_, timeout)) return ExitStatus{1, *silence};
  if (rank_ != 0 || all_ended()) return std::nullopt;
  const auto overdue = [](const Peer& peer) {
    return failed(peer) && peer.last.seconds > failure_grace;
  };
  if (std::ranges::any_of(peers_, overdue)) return outcome();
  if (const auto standstill = find_standstill(peers_, timeout)) return ExitStatus{1, *standstill};
  return std::nullopt;
}

ExitStatus Watchdog::outcome() const {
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

void Watchdog::abort_job(const ExitStatus& ending) const {
  print_error(ending.error);
  // MPI_Abort may itself wait for a rank or a host that is gone.
  std::thread([this, code = ending.code] { mpi_.abort(code); }).detach();
  std::this_thread::sleep_for(1500ms);
  _exit(ending.code);
}

}  // namespace residua
