#pragma once

// These turn SIGTERM, SIGINT and SIGUSR1 into requests to stop, which the program polls so that it
// can save first.
namespace residua {

/// The exit code of a run that has saved and may be started again: sysexits' EX_TEMPFAIL.
inline constexpr int stopped_early = 75;

/// From now on, all three signals are only counted, and none ends the process.
void count_stop_signals();
/// From now on, SIGUSR1 is counted. The other two end the process with `stopped_early` until
/// hold_stop_signals() says that there is work to save, and are counted after that. A second Ctrl-C
/// always ends the process.
void expect_stop_signals();
void hold_stop_signals();

[[nodiscard]] int stop_requests();
/// Tells whether Ctrl-C was pressed twice.
[[nodiscard]] bool stop_was_insisted_on();

}  // namespace residua
