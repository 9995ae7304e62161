#include "api/job.h"

#include <unistd.h>

#include <cstdlib>
#include <mutex>

#include "base/affinity.h"
#include "base/error.h"
#include "base/override.h"
#include "comm/launch_environment.h"
#include "residua/commands.h"

namespace residua {
namespace {

struct Membership {
  std::recursive_mutex mutex;
  std::unique_ptr<RankSession> session;
  /// This process joined the job. A child that it forks has a copy of the session, but no part in
  /// the job.
  pid_t process = 0;
  bool is_in_call = false;
};

// It is never destroyed, because a forked child cannot join the session's threads.
Membership& membership() {
  static auto* const state = new Membership;
  return *state;
}

}  // namespace

std::string run_in_job(double stall_timeout, const std::function<std::string(RankSession&)>& work) {
  if (!find_launch_environment()) {
    RankSession alone(stall_timeout);
    return work(alone);
  }
  Membership& state = membership();
  const std::scoped_lock lock(state.mutex);
  if (state.process == 0) {
    state.session = std::make_unique<RankSession>(stall_timeout);
    state.process = getpid();
    std::atexit([] { commands::leave_job(); });
  }
  if (!state.session || state.process != getpid() || state.is_in_call) {
    fail_usage("this call cannot be part of the MPI job.",
               Remedy("Make it from the rank's own process, outside other calls and before it "
                      "leaves the job, or set RESIDUA_ALONE=1."));
  }
  const Override in_call(state.is_in_call, true);
  state.session->set_stall_timeout(stall_timeout);
  const CoreList cores = own_processors();
  const std::string packed = pack_result(
      [&] { return state.session->run_together([&] { return work(*state.session); }); });
  if (own_processors() != cores) bind_to(cores);
  return unpack_result(packed);
}

int commands::rank() {
  const std::optional<LaunchEnvironment> launch = find_launch_environment();
  return launch ? launch->rank : 0;
}

void commands::leave_job(const std::string& error) {
  Membership& state = membership();
  // Ending MPI under a call that another thread is still making would crash.
  const std::unique_lock lock(state.mutex, std::try_to_lock);
  if (!lock || !state.session || state.process != getpid() || state.is_in_call) return;
  std::ignore = state.session->end({error.empty() ? 0 : 1, error}, [](const std::string&) {});
  state.session.reset();
}

}  // namespace residua
