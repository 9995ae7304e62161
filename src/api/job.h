// A process joins an MPI job once, at its first command, and stays in it until it exits.
#pragma once

#include "comm/rank_session.h"

namespace residua {

/// Runs `work` on every rank, and returns rank 0's result or throws a failed rank's error. Under a
/// launcher, threads take turns, and the process gets its cores back afterwards. `stall_timeout`
/// also limits the wait for the other ranks to join.
[[nodiscard]] std::string run_in_job(double stall_timeout,
                                     const std::function<std::string(RankSession&)>& work);

}  // namespace residua
