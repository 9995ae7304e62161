// Runs an MPI launcher as a child, and makes up for what launchers do badly:
// - A launcher kills its ranks on SIGTERM or SIGINT. It is sent SIGUSR1 instead, which it passes
//   on, and on which the ranks save and stop. A second Ctrl-C ends it.
// - Slurm may send SIGTERM to the launcher too, so the launcher starts with that signal blocked.
// - A launcher kills its ranks when its output is a closed pipe, so the output passes through here.
// - A launcher's exit code does not tell whether the ranks have saved, so rank 0 sends a RunStatus.
// - A launcher's exit code does not tell a lost rank, which a restart may cure, from a mistake that
//   would recur. So the ranks' first error is read off standard error as it passes.
// - A launcher may wait for ever for a dead host, so it is killed a few seconds after that error.
//
// Orphaned ranks become this process's children, and all are killed before a restart or the exit.
// No rank of an old attempt is left on this host to hold a device or write to the run's folder.
#include "comm/launch/supervisor.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/affinity.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/signals.h"
#include "base/stopwatch.h"
#include "base/streams.h"
#include "base/text.h"
#include "comm/heartbeat.h"
#include "comm/launch/child.h"
#include "comm/launch/run_status.h"

namespace residua {
namespace {

std::vector<int> own_children() {
  std::vector<int> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    const auto process =
        static_cast<int>(parse_integer(entry->path().filename().string()).value_or(0));
    if (process > 0 && parent_of(process) == getpid()) children.push_back(process);
  }
  return children;
}

/// Kills this process's children, and then theirs, which it inherits as a subreaper.
void kill_all_children() {
  // The rounds are limited because a process that is stuck in the kernel cannot be killed.
  for (int round = 0; round < 100; ++round) {
    const std::vector<int> children = own_children();
    if (children.empty()) return;
    for (const int child : children) kill(child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    for (const int child : children) waitpid(child, nullptr, WNOHANG);
  }
}

/// Passes on the launcher's standard error, and takes from it the run's status and the first error
/// that a rank prints.
struct ErrorStream {
  /// `text` is empty if nothing has come for a while. A line that has no end yet is then shown too.
  void relay(std::string text) {
    constexpr std::size_t longest_held_line = 4096;
    // Open MPI ends its banners with a NUL, which would hide an error that follows at once.
    std::ranges::replace(text, '\0', '\n');
    held += text;
    std::string shown;
    for (std::size_t end = 0; (end = held.find('\n')) != std::string::npos;
         held.erase(0, end + 1)) {
      const std::string_view line = std::string_view(held).substr(0, end + 1);
      if (const auto found = run_status_in(line)) {
        status = found;
      } else {
        note_error(line);
        shown += line;
      }
    }
    if (text.empty() || held.size() > longest_held_line) {
      note_error(held);
      shown += std::exchange(held, "");
    }
    write_to_stream(stderr, shown);
  }

  void note_error(std::string_view line) {
    // A launcher may put a tag before the line, such as "[1,3]<stderr>:" or "[3] ".
    constexpr std::string_view mark = "error: ";
    const std::size_t at = line.find(mark);
    const bool ours =
        at == 0 || (at < 24 && line.starts_with('[') && line.find_first_of("]>:") + 3 > at);
    if (!ours || since_error) return;
    since_error.emplace();
    lost_rank = line.substr(at + mark.size()).starts_with(lost_contact);
  }

  std::string held;
  std::optional<RunStatus> status;
  std::optional<Stopwatch> since_error;
  bool lost_rank = false;
};

struct Attempt {
  int code = 0;
  bool may_restart = false;
  /// This is absent unless the ranks got as far as training.
  std::optional<RunStatus> status = {};
  /// The ranks died with steps that no checkpoint holds.
  bool lost_steps = false;
};

Attempt judge_attempt(int code, const ErrorStream& errors, bool signalled) {
  const std::optional<RunStatus>& status = errors.status;
  const bool cut_short = status && !status->ended;
  if (errors.lost_rank) return {1, true, status, cut_short};
  if (errors.since_error) return {code >= 1 && code <= 3 ? code : 1, false, status};
  // Launchers combine their ranks' codes, and killed ones can make a 75 as well.
  if (cut_short && (code != 0 || signalled)) return {1, true, status, true};
  // These codes are the ranks' own. Any other, with no error printed, is taken for a lost rank.
  if (code == 0 || (code >= 2 && code <= 5) || code == stopped_early) return {code, false, status};
  // The ranks died of the signal before their first step, or after their last checkpoint.
  return {signalled ? stopped_early : 1, !signalled, status};
}

Attempt run_once(const LaunchPlan& plan) {
  constexpr double grace_seconds = 5;
  std::vector captured{STDERR_FILENO};
  if (std::error_code ignored;
      plan.has_launcher && std::filesystem::is_fifo(standard_output_path, ignored))
    captured.push_back(STDOUT_FILENO);
  Child launcher(plan.arguments, captured, /*shielded=*/plan.has_launcher);
  ErrorStream errors;
  const auto relay_output = [&] {
    std::map<int, std::string> output = launcher.read();
    const bool any = !output.empty();
    write_to_stream(stdout, output[STDOUT_FILENO]);
    if (!any || output.contains(STDERR_FILENO)) errors.relay(output[STDERR_FILENO]);
    return any;
  };
  Stopwatch since_signal;
  int signals_sent = 0;
  bool killed = false;
  while (!launcher.exit_code()) {
    relay_output();
    // A closed pipe stops a training run, but not a command whose files are yet to be written.
    const bool pipe_closed = stop_requested() && stop_signals() == 0;
    if (pipe_closed && !errors.status && !plan.ends_by_itself) launcher.close_pipe(STDOUT_FILENO);
    if (signals_sent < (pipe_closed && errors.status ? 1 : stop_signals())) {
      if (signals_sent++ > 0 && stop_was_insisted_on()) {
        launcher.terminate();
      } else {
        launcher.signal(SIGUSR1);
      }
      since_signal.lap();
    }
    killed = killed || (errors.since_error && errors.since_error->seconds() > grace_seconds) ||
             (stop_was_insisted_on() && since_signal.seconds() > grace_seconds);
    if (killed) launcher.signal(SIGKILL);
  }
  kill_all_children();
  while (launcher.has_open_pipes() && relay_output()) {
  }
  errors.relay("");
  return judge_attempt(launcher.exit_code().value(), errors, signals_sent > 0);
}

}  // namespace

int supervise(const LaunchPlan& plan, const Supervision& supervision) {
  for (const auto& [name, value] : plan.variables) setenv(name.c_str(), value.c_str(), 1);
  // The launcher must not inherit the one place that OpenMP may have pinned this thread to.
  bind_to(own_processors());
  count_stop_signals();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Attempt attempt;
  bool progressed = false;
  for (Index restarts = 0;; ++restarts) {
    setenv(attempt_variable, fmt::format("{}.{}", getpid(), restarts).c_str(), 1);
    attempt = run_once(plan);
    if (attempt.status && attempt.status->saved_step > attempt.status->first_step)
      progressed = true;
    if (!attempt.may_restart || stop_requested() || restarts == supervision.max_restarts) break;
    write_to_stream(stderr, fmt::format("launch: a rank was lost. Starting again ({} of {}).\n",
                                        restarts + 1, supervision.max_restarts));
  }
  if (attempt.lost_steps) {
    const Index saved = attempt.status.value().saved_step;
    fail("the ranks ended before they could save.",
         Remedy("Started again, the run resumes from step {}{}.", saved,
                saved > 0 ? "" : ", because it has no checkpoint"));
  }
  if (attempt.code == stopped_early && supervision.require_progress && !progressed) {
    fail("the run was stopped before it had saved a new step, so repeating it may never end.",
         Remedy("Give the job more time, and start it again."));
  }
  check_standard_output();
  return attempt.code;
}

}  // namespace residua
