#pragma once

#include <memory>

#include "comm/mailbox.h"
#include "comm/world.h"

namespace residua {

/// This process's part in an MPI job, from MPI_Init to MPI_Finalize. While it lasts, the job ends
/// if a rank is lost, stuck or fails alone.
class RankSession {
 public:
  /// Joins the processes that a launcher started together with this one. Without a launcher, MPI
  /// is not loaded and the world has one rank.
  explicit RankSession(double stall_timeout);
  RankSession(const RankSession&) = delete;
  RankSession& operator=(const RankSession&) = delete;
  ~RankSession();

  [[nodiscard]] World& world() { return world_; }
  [[nodiscard]] Mailbox& mailbox() { return mailbox_; }

  /// Sets how long this rank waits for a silent one before it ends the job.
  void set_stall_timeout(double seconds);
  /// Tells whether rank 0 is known to be waiting in end().
  [[nodiscard]] bool leader_has_ended();

  /// Runs `work` on every rank, in a process that will go on afterwards, and returns rank 0's
  /// result. If it fails on some ranks and the others come to its end too, all throw the lowest
  /// one's error. If the others are left waiting in a collective, the job is aborted.
  [[nodiscard]] std::string run_together(const std::function<std::string()>& work);

  /// Waits for all ranks to end, leaves MPI and returns the job's exit code. `report` is given the
  /// job's error on rank 0 alone, so that it is printed once.
  [[nodiscard]] int end(const ExitStatus& own,
                        const std::function<void(const std::string&)>& report);

 private:
  Mailbox mailbox_;
  std::unique_ptr<MpiLink> link_;
  World world_;
  /// All ranks again, on a communicator of their own: in world_, a rank that has failed would be
  /// taken for one that has joined the others' collective.
  std::unique_ptr<World> between_calls_;
};

}  // namespace residua
