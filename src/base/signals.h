#pragma once

// SIGTERM, SIGINT and SIGUSR1 as requests to stop.
namespace residua {

/// The exit code of a run that has saved and may be started again: sysexits' EX_TEMPFAIL.
inline constexpr int stopped_early = 75;

/// From now on all three are counted, and end nothing.
void count_stop_signals();
/// SIGUSR1 is counted. The other two end the process with `stopped_early` while there is nothing to
/// lose, and are counted after hold_stop_signals(); a second Ctrl-C always ends it.
void expect_stop_signals();
void hold_stop_signals();

[[nodiscard]] int stop_requests();
/// Ctrl-C was pressed twice.
[[nodiscard]] bool stop_was_insisted_on();

}  // namespace residua
