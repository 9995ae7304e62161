// Runs an MPI launcher as a child, and makes up for what launchers do badly:
// - A launcher kills its ranks on SIGTERM or SIGINT. It is sent SIGUSR1 instead, which it passes
//   on, and on which the ranks save and stop. A second Ctrl-C sends SIGTERM.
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

#include "base/environment.h"
#include "base/signals.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "comm/heartbeat.h"
#include "comm/launch/child.h"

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

void write_to_stderr(std::string_view text) {
  std::ignore = write(STDERR_FILENO, text.data(), text.size());
}

/// Watches the launcher's standard error for the first error that a rank prints.
struct FirstErrorScanner {
  void read(std::string_view text) {
    for (const char letter : text) {
      if (letter != '\n' && line.size() < 200) line += letter;
      if (letter != '\n') continue;
      // A launcher may put a tag before the line, such as "[1,3]<stderr>:" or "[3] ".
      constexpr std::string_view mark = "error: ";
      const std::size_t at = line.find(mark);
      const bool ours =
          at == 0 || (at < 24 && line.starts_with('[') && line.find_first_of("]>:") + 3 > at);
      if (ours && !since_error) {
        since_error.emplace();
        lost_rank = std::string_view(line).substr(at + mark.size()).starts_with(lost_contact);
      }
      line.clear();
    }
  }

  std::string line;
  std::optional<Stopwatch> since_error;
  bool lost_rank = false;
};

struct Attempt {
  int code = 0;
  bool may_restart = false;
};

Attempt run_once(const LaunchPlan& plan) {
  constexpr double grace_seconds = 5;
  Child launcher(plan.arguments, STDERR_FILENO);
  // Open MPI ends its banners with a NUL, which would hide an error that follows at once.
  const auto read_output = [&] {
    std::string text = launcher.read().value_or("");
    std::ranges::replace(text, '\0', '\n');
    return text;
  };
  FirstErrorScanner errors;
  Stopwatch since_signal;
  int signals_sent = 0;
  bool killed = false;
  while (!launcher.exit_code()) {
    const std::string text = read_output();
    write_to_stderr(text);
    errors.read(text);
    if (signals_sent < stop_requests()) {
      launcher.signal(signals_sent++ == 0 || !stop_was_insisted_on() ? SIGUSR1 : SIGTERM);
      since_signal.lap();
    }
    killed = killed || (errors.since_error && errors.since_error->seconds() > grace_seconds) ||
             (stop_was_insisted_on() && since_signal.seconds() > grace_seconds);
    if (killed) launcher.signal(SIGKILL);
  }
  kill_all_children();
  for (std::string text; !(text = read_output()).empty(); errors.read(text)) write_to_stderr(text);

  const int code = launcher.exit_code().value();
  if (errors.lost_rank) return {1, true};
  if (errors.since_error) return {code >= 1 && code <= 3 ? code : 1, false};
  // These codes are the ranks' own. Any other, with no error printed, is taken for a lost rank.
  if (code == 0 || (code >= 2 && code <= 5) || code == stopped_early) return {code, false};
  // Ranks that were signalled before they could save died of it, but had nothing to lose yet.
  return signals_sent > 0 ? Attempt{stopped_early, false} : Attempt{1, true};
}

}  // namespace

int supervise(const LaunchPlan& plan, Index max_restarts) {
  for (const auto& [name, value] : plan.variables) setenv(name.c_str(), value.c_str(), 1);
  count_stop_signals();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  for (Index restarts = 0;; ++restarts) {
    setenv("RESIDUA_ATTEMPT", fmt::format("{}.{}", getpid(), restarts).c_str(), 1);
    const Attempt attempt = run_once(plan);
    if (!attempt.may_restart || stop_requests() > 0 || restarts == max_restarts) {
      return attempt.code;
    }
    write_to_stderr(fmt::format("launch: a rank was lost. Starting again ({} of {}).\n",
                                restarts + 1, max_restarts));
  }
}

}  // namespace residua
