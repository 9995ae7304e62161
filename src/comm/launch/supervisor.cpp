#include "comm/launch/supervisor.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/signals.h"
#include "base/stopwatch.h"
#include "comm/launch/child.h"
#include "comm/stall.h"

namespace residua {
namespace {

void say(std::string_view text) { std::ignore = write(STDERR_FILENO, text.data(), text.size()); }

/// Reads the ranks' errors as they pass, since a launcher's exit code does not tell them apart.
struct ErrorWatch {
  void read(std::string_view text) {
    for (const char letter : text) {
      if (letter != '\n' && line.size() < 200) line += letter;
      if (letter != '\n') continue;
      // A launcher may put the rank before it.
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
  bool worth_repeating = false;
};

Attempt run_once(const LaunchPlan& plan) {
  // After a rank's error, a launcher that cannot reach a host would wait for it for ever.
  constexpr double patience = 5;
  Child launcher(plan.arguments, STDERR_FILENO);
  // Open MPI ends its banners with a NUL, which would hide an error that follows at once.
  const auto next_words = [&] {
    std::string text = launcher.read().value_or("");
    std::ranges::replace(text, '\0', '\n');
    return text;
  };
  ErrorWatch errors;
  Stopwatch since_told;
  int told = 0;
  bool killed = false;
  while (!launcher.exit_code()) {
    const std::string text = next_words();
    say(text);
    errors.read(text);
    if (told < stop_requests()) {
      launcher.signal(told++ == 0 || !stop_was_insisted_on() ? SIGUSR1 : SIGTERM);
      since_told.lap();
    }
    killed = killed || (errors.since_error && errors.since_error->seconds() > patience) ||
             (stop_was_insisted_on() && since_told.seconds() > patience);
    if (killed) launcher.signal(SIGKILL);
  }
  kill_all_children();
  for (std::string text; !(text = next_words()).empty(); errors.read(text)) say(text);

  const int code = launcher.exit_code().value();
  if (errors.lost_rank) return {1, true};
  if (errors.since_error) return {code >= 1 && code <= 3 ? code : 1, false};
  if (code == 0 || (code >= 2 && code <= 5) || code == stopped_early) return {code, false};
  // A signal that comes before the ranks can save ends them, with nothing lost.
  return told > 0 ? Attempt{stopped_early, false} : Attempt{1, true};
}

}  // namespace

int supervise(const LaunchPlan& plan, Index max_restarts) {
  for (const auto& [name, value] : plan.variables) setenv(name.c_str(), value.c_str(), 1);
  count_stop_signals();
  adopt_orphans();
  for (Index restarts = 0;; ++restarts) {
    setenv("RESIDUA_ATTEMPT", fmt::format("{}.{}", getpid(), restarts).c_str(), 1);
    const Attempt attempt = run_once(plan);
    if (!attempt.worth_repeating || stop_requests() > 0 || restarts == max_restarts) {
      return attempt.code;
    }
    say(fmt::format("launch: a rank was lost. Starting again ({} of {}).\n", restarts + 1,
                    max_restarts));
  }
}

}  // namespace residua
