// The watchdog ends the whole job when a rank is lost, stuck, or fails alone. MPI has no timeouts,
// so the other ranks would otherwise wait in a collective until the job's time ran out.
//
// Heartbeats travel on a communicator of their own, in a star around rank 0:
// 1. Several times per timeout, each rank sends rank 0 its activity, and rank 0 sends its own
//    to all. Either end aborts the job if the other falls silent. Rank 0 also aborts it at a
//    standstill, or when a rank has failed and the others have not soon ended too.
// 2. A rank that has ended sends one final heartbeat, with its exit code and error.
// 3. When all have ended, rank 0 dismisses them with the job's exit code, and keeps the error to
//    print it once. No rank sends after its final heartbeat, so MPI_Finalize finds nothing unread.
//
// One thread exchanges the heartbeats, and another monitors the clocks. The monitor never waits for
// an MPI call, so it can still end the process when MPI itself hangs. Neither thread may read the
// environment: MPI changes it while it starts, and getenv can crash beside setenv.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "comm/heartbeat.h"
#include "comm/launch_environment.h"
#include "comm/mailbox.h"
#include "comm/startup_markers.h"

namespace residua {

class Watchdog {
 public:
  /// Construct the watchdog before starting MPI, so that it also catches a start that hangs.
  Watchdog(const ResiduaMpi& mpi, const LaunchEnvironment& launch, double timeout,
           Mailbox& mailbox);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  /// Call this once MPI has started. `names` holds what messages call each rank.
  void begin_heartbeats(int rank, const std::vector<std::string>& names);
  /// Returns what this rank was doing before.
  Activity set_activity(Activity activity);
  /// Says that this rank has failed, so that the job is aborted unless it soon ends or takes that
  /// back with an empty status.
  void set_failure(const ExitStatus& own);
  void set_timeout(double seconds);
  [[nodiscard]] bool leader_has_ended();

  /// Waits until every rank has ended. Only rank 0 is given the job's error. From then on, the
  /// process has a limited time to exit.
  [[nodiscard]] ExitStatus end(const ExitStatus& own);
  /// Aborts the job after an MPI call has failed, and names the silent ranks if there are any.
  [[noreturn]] void abort_after_mpi_error();

 private:
  void exchange_heartbeats();
  /// Reads all notes that have come, and returns whether this rank was dismissed.
  bool receive_heartbeats();
  void monitor();

  // The caller of these must hold the mutex.
  void advance_clocks(double seconds);
  void set_job_status(ExitStatus status);
  /// Returns the reason to abort the job now, if there is one.
  [[nodiscard]] std::optional<ExitStatus> find_failure(double timeout) const;
  /// Returns the status of the lowest rank that has an error, or else rank 0's.
  [[nodiscard]] ExitStatus combined_status() const;
  [[nodiscard]] bool all_ended() const;
  [[noreturn]] void abort_job(const ExitStatus& status) const;

  const ResiduaMpi& mpi_;
  StartupMarkers markers_;
  double timeout_;
  int parent_;
  Mailbox& mailbox_;

  std::mutex mutex_;
  std::condition_variable changed_;
  /// This is the launcher's number for the rank until MPI has started, and then MPI's.
  int rank_;
  /// This has an entry for every rank, this one included. It is empty until MPI has started.
  std::vector<Peer> peers_;
  /// The monitor's clock, which stands still while the whole job is suspended.
  double seconds_ = 0;
  /// This is set once all ranks have ended, which was at `ended_at_` on the monitor's clock.
  std::optional<ExitStatus> job_status_;
  double ended_at_ = 0;
  bool closing_ = false;
  std::thread heartbeat_thread_;
  std::thread monitor_thread_;
};

}  // namespace residua
