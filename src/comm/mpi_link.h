#pragma once

#include "base/work_queue.h"
#include "comm/watchdog.h"
#include "comm/world.h"

namespace residua {

/// Loads a site's own MPI module if there is one, and otherwise the launcher's MPI library and our
/// module for its family. Neither is ever unloaded.
[[nodiscard]] const ResiduaMpi& load_mpi(const LaunchEnvironment& launch);

/// Returns the family of the MPI library that ranks under srun would load, if one loads here.
[[nodiscard]] std::optional<MpiFamily> installed_mpi_family();

/// The MPI library, the one thread that makes its collective calls, and the watchdog over them.
/// The calls are blocking ones, because MPI's non-blocking ones may not progress while we compute.
class MpiLink {
 public:
  MpiLink(const LaunchEnvironment& launch, double stall_timeout, Mailbox& mailbox)
      : mpi(load_mpi(launch)), watchdog(mpi, launch, stall_timeout, mailbox) {}

  /// Queues `call` for the MPI thread. A result other than 0 ends the job.
  void start(std::function<int(const ResiduaMpi&)> call, RankGroup group = {}, int root = 0) {
    last_ = queue_.submit(1, [this, group, root, call = std::move(call)](Index) {
      if (mpi.version > 1) mpi.select(group.handle, root);
      if (call(mpi) != 0) watchdog.abort_after_mpi_error();
    });
  }

  /// Waits until every queued call has returned.
  void wait() {
    if (last_) queue_.wait(last_);
  }

  const ResiduaMpi& mpi;
  Watchdog watchdog;

 private:
  WorkQueue queue_{1};
  WorkQueue::Ticket last_;
};

}  // namespace residua
