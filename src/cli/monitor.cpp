#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/signals.h"
#include "cli/command.h"
#include "report/live/board.h"
#include "report/live/status_text.h"
#include "report/live/view.h"
#include "report/output.h"

namespace residua::cli {
namespace {

constexpr double for_ever = 1e12;
constexpr double seconds_for_a_first_word = 10;

void show(const std::string& json, const Json& status, const std::string& heading) {
  if (json == "-") {
    Console(stdout).print(text_of(status, -1));
    return;
  }
  write_result(json, text_of(status));
  show_frame((shows_frames_in_place() ? heading : "") + local_time("%Y-%m-%d %H:%M:%S\n") +
             node_table(status) + "\n");
}

void lead(const RunSettings& settings, const LiveView& view, Output& output) {
  const Board& board = view.board();
  sleep_until(Stopwatch(), seconds_for_a_first_word, [&] { return board.heard_from_all(); });
  const double duration = settings.length.duration > 0 ? settings.length.duration : for_ever;
  const Stopwatch clock;
  if (settings.monitor.watch > 0) {
    double due = 0;
    while (due < duration && sleep_until(clock, due)) {
      show(settings.output.json, board.status(), view.directions());
      due = std::max(due + view.interval_seconds(), clock.seconds());
    }
    return;
  }
  if (!settings.monitor.serve.empty() || settings.length.duration > 0) sleep_until(clock, duration);
  const Json status = board.status();
  output.finish(node_table(status), text_of(status));
}

}  // namespace

int monitor_command(const Invocation& invocation) {
  const RunSettings settings = invocation.settings();
  RankSession& ranks = *invocation.ranks;
  Output output(invocation.request, ranks.world());
  const LiveView view(invocation.request, ranks, output.console());
  count_stop_signals();
  // A silent node is shown as stale, and may come back.
  ranks.set_stall_timeout(for_ever);
  const auto end_soon = [&] { ranks.set_stall_timeout(seconds_for_a_first_word); };
  try {
    if (ranks.world().leads()) {
      lead(settings, view, output);
    } else {
      sleep_until(Stopwatch(), for_ever, [&] { return ranks.leader_has_ended(); });
    }
  } catch (...) {
    end_soon();
    throw;
  }
  end_soon();
  return 0;
}

}  // namespace residua::cli
