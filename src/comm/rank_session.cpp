#include "comm/rank_session.h"

#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/error.h"
#include "base/machine.h"
#include "comm/mpi_link.h"

namespace residua {
namespace {

/// Cuts MPI's version text at its first comma or line break, and squeezes its blanks.
std::string short_version(std::string_view text) {
  std::string line(text.substr(0, text.find_first_of("\n,")));
  std::ranges::replace(line, '\t', ' ');
  const auto repeats =
      std::ranges::unique(line, [](char a, char b) { return a == ' ' && b == ' '; });
  line.erase(repeats.begin(), repeats.end());
  return line;
}

/// Open MPI reads each rank's standard output from a pseudo-terminal. While output processing
/// (OPOST) is on, Linux passes a line through it in pieces, cut at each tab, and another rank's
/// line can land between them. Open MPI leaves OPOST on with all of its translations off, unlike a
/// person's terminal, so turning it off changes no byte.
void keep_output_lines_whole() {
  termios terminal{};
  if (tcgetattr(STDOUT_FILENO, &terminal) != 0 || terminal.c_oflag != OPOST) return;
  terminal.c_oflag = 0;
  tcsetattr(STDOUT_FILENO, TCSANOW, &terminal);
}

}  // namespace

RankSession::RankSession(double stall_timeout) {
  const std::optional<LaunchEnvironment> launch = find_launch_environment();
  if (!launch) return;
  if (launch->refusal) raise_problem(*launch->refusal);
  keep_output_lines_whole();
  // Cray's MPICH grants MPI_THREAD_MULTIPLE only if this is set.
  setenv("MPICH_MAX_THREAD_SAFETY", "multiple", /*replace=*/0);
  // MPI gets only host memory from us. With this on, Cray's aborts for want of its GTL library.
  setenv("MPICH_GPU_SUPPORT_ENABLED", "0", /*replace=*/1);
  // MVAPICH grants only MPI_THREAD_SINGLE while it binds the cores itself.
  for (const char* name : {"MV2_ENABLE_AFFINITY", "MVP_ENABLE_AFFINITY"})
    setenv(name, "0", /*replace=*/1);
  link_ = std::make_unique<MpiLink>(*launch, stall_timeout, mailbox_);
  int size = 0;
  int threaded = 0;
  int status = 0;
  link_->start([&](const ResiduaMpi& mpi) {
    status = mpi.start(&world_.rank_, &size, &threaded);
    world_.mpi_library_ = short_version(mpi.library());
    return 0;
  });
  link_->wait();
  const std::string& library = world_.mpi_library_;
  if (status != 0)
    fail("{} did not start.", library, Remedy("Check that a plain MPI program runs here."));
  if (size != launch->size.value_or(size) || (size == 1 && launch->rank > 0)) {
    fail_usage(
        "{} started several processes, but {} cannot join them, so each would train a model of its "
        "own.",
        launch->launcher, library,
        Remedy(
            "Use that MPI's own launcher, or name the launcher's libmpi in RESIDUA_MPI_LIBRARY."));
  }
  if (threaded == 0)
    fail_usage("{} lacks MPI_THREAD_MULTIPLE.", library, Remedy("Use a build that has it."));

  world_.link_ = link_.get();
  world_.hosts_.resize(size);
  world_.hosts_ = world_.gather(host_name());
  std::vector<std::string> names;
  names.reserve(world_.hosts_.size());
  for (const std::string& host : world_.hosts_) {
    names.push_back(fmt::format("rank {} on {}", names.size(), host));
  }
  link_->watchdog.begin_heartbeats(world_.rank_, names);
}

RankSession::~RankSession() = default;

void RankSession::set_stall_timeout(double seconds) {
  if (link_) link_->watchdog.set_timeout(seconds);
}

bool RankSession::leader_has_ended() { return link_ && link_->watchdog.leader_has_ended(); }

std::string RankSession::run_together(const std::function<std::string()>& work) {
  if (!link_) return work();
  if (!between_calls_) {
    std::vector<int> all(world_.size());
    std::iota(all.begin(), all.end(), 0);
    between_calls_ = world_.part(all);
  }
  // Without this, a rank that is early and fails at once would seem to have failed alone.
  between_calls_->barrier();
  std::array failures{0.0};
  const std::string own = pack_result([&] {
    try {
      return work();
    } catch (const std::exception& error) {
      const Problem problem = problem_of(error);
      link_->watchdog.set_failure({static_cast<int>(problem.kind), problem.message()});
      failures[0] = 1;
      throw;
    }
  });
  between_calls_->sum(failures);
  link_->watchdog.set_failure({});
  if (failures[0] > 0) {
    for (const std::string& packed : between_calls_->gather(own)) unpack_result(packed);
  }
  return unpack_result(between_calls_->broadcast(own));
}

int RankSession::end(const ExitStatus& own, const std::function<void(const std::string&)>& report) {
  const ExitStatus ending = link_ ? link_->watchdog.end(own) : own;
  if (!ending.error.empty()) report(ending.error);
  if (link_) {
    link_->start([](const ResiduaMpi& mpi) {
      mpi.finish();
      return 0;
    });
    link_->wait();
    world_.link_ = nullptr;
    link_.reset();
  }
  return ending.code;
}

}  // namespace residua
