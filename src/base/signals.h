// These turn the signals by which a run is told to end into requests to stop, which the program
// polls so that it can save first.
#pragma once

#include <array>
#include <csignal>
#include <optional>

#include "base/index.h"

namespace residua {

/// The exit code of a stopped run that has saved all that it was to save, and may be started again:
/// sysexits' EX_TEMPFAIL.
inline constexpr int stopped_early = 75;

/// A scheduler or a terminal may send these to every process of a job at once. SIGINT and SIGUSR1
/// are requests to stop too.
inline constexpr std::array job_ending_signals{SIGTERM, SIGHUP, SIGXCPU, SIGUSR2};

/// Blocks or unblocks job_ending_signals in this thread. A child process inherits the mask.
void block_job_ending_signals(bool blocked);

/// From now on, the signals are only counted, and none ends the process.
void count_stop_signals();
/// From now on, SIGUSR1 is counted. The others end the process with `stopped_early` until
/// hold_stop_signals() says that there is work to save, and are counted after that. A second Ctrl-C
/// always ends the process.
void expect_stop_signals();
void hold_stop_signals();

/// Makes the first signal print the step that the run would resume from, in case it is killed
/// before it can save. With nothing, no such line is printed.
void note_saved_step(std::optional<Index> step);

/// Notes that nobody reads this process's output any more, as after `| head`.
void note_closed_pipe();

[[nodiscard]] int stop_signals();
/// Tells whether a signal has come or a pipe was closed.
[[nodiscard]] bool stop_requested();
/// Tells whether Ctrl-C was pressed twice.
[[nodiscard]] bool stop_was_insisted_on();

}  // namespace residua
