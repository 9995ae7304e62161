#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/signals.h"
#include "cli/command.h"
#include "report/live/board.h"
#include "report/live/node_table.h"
#include "report/live/view.h"
#include "report/screen.h"

namespace residua::cli {
namespace {

constexpr double for_ever = 1e12;
constexpr double seconds_for_a_first_word = 10;

void show(const RunConfig& config, const Json& status, const std::string& heading) {
  if (config.json == "-") {
    Console(stdout).print(text_of(status, -1));
    return;
  }
  if (config.json) write_file_atomically(*config.json, {text_of(status)});
  show_frame((shows_frames_in_place() ? heading : "") + local_time("%Y-%m-%d %H:%M:%S\n") +
             node_table(status) + "\n");
}

void lead(const RunConfig& config, const LiveView& view, Output& output) {
  const Board& board = view.board();
  sleep_until(Stopwatch(), seconds_for_a_first_word, [&] { return board.heard_from_all(); });
  const double duration = config.duration.value_or(for_ever);
  const Stopwatch clock;
  if (config.watch) {
    double due = 0;
    while (due < duration && sleep_until(clock, due)) {
      show(config, board.status(), view.directions());
      due = std::max(due + view.interval_seconds(), clock.seconds());
    }
    return;
  }
  if (config.serve || config.duration) sleep_until(clock, duration);
  const Json status = board.status();
  output.finish(node_table(status), text_of(status));
}

}  // namespace

int monitor_command(const Invocation& invocation) {
  const RunConfig& config = invocation.config;
  World& world = *invocation.world;
  Output output(config, world);
  const LiveView view(config, Task::monitor, world, output.console());
  count_stop_signals();
  // A silent node is shown as stale, and may come back.
  world.set_stall_timeout(for_ever);
  const auto end_soon = [&] { world.set_stall_timeout(seconds_for_a_first_word); };
  try {
    if (world.leads()) {
      lead(config, view, output);
    } else {
      sleep_until(Stopwatch(), for_ever, [&] { return world.leader_has_ended(); });
    }
  } catch (...) {
    end_soon();
    throw;
  }
  end_soon();
  return 0;
}

}  // namespace residua::cli
