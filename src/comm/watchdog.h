#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "comm/launch_environment.h"
#include "comm/mailbox.h"
#include "comm/stall.h"

namespace residua {

/// Ends the job when a rank is lost, stuck, or fails alone. One thread passes heartbeats between
/// rank 0 and the others; another judges them, and makes no call that could block.
class Watchdog {
 public:
  /// Made before MPI starts, so that it can time that too.
  Watchdog(const ResiduaMpi& mpi, LaunchEnvironment launch, double timeout, Mailbox& mailbox);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// `names` has one for each rank.
  void begin_heartbeats(int rank, const std::vector<std::string>& names);
  /// Returns what this rank was doing before.
  Activity set_activity(Activity activity);
  void set_timeout(double seconds);
  [[nodiscard]] bool leader_has_ended();

  /// Waits until every rank has ended. Only rank 0 is given the job's error. From then on, the
  /// process has a limited time to exit.
  [[nodiscard]] ExitStatus end(const ExitStatus& own);
  /// After MPI has reported a failure: names whoever is silent, and ends the job.
  [[noreturn]] void give_up();

 private:
  void pass_heartbeats();
  /// Returns whether this rank was dismissed.
  bool receive_heartbeats();
  void judge();

  // These need the lock.
  void let_time_pass(double seconds);
  void settle(ExitStatus ending);
  [[nodiscard]] std::optional<ExitStatus> verdict(double timeout) const;
  [[nodiscard]] ExitStatus outcome() const;
  [[nodiscard]] bool all_ended() const;
  [[noreturn]] void abort_job(const ExitStatus& ending) const;

  const ResiduaMpi& mpi_;
  LaunchEnvironment launch_;
  double timeout_;
  int parent_;
  Mailbox& mailbox_;

  std::mutex mutex_;
  std::condition_variable changed_;
  int rank_ = 0;
  /// Empty until MPI has started. It includes this rank.
  std::vector<Peer> peers_;
  /// The judge's own count, which stands still while the whole job is suspended.
  double seconds_ = 0;
  std::optional<ExitStatus> ending_;
  double ended_at_ = 0;
  bool closing_ = false;
  std::thread messenger_;
  std::thread judge_;
};

}  // namespace residua
