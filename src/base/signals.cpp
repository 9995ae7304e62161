#include "base/signals.h"

#include <unistd.h>

#include <atomic>

namespace residua {
namespace {

enum class Mode { counting, nothing_to_lose, holding };

std::atomic<Mode> mode = Mode::counting;
std::atomic<int> signals_received = 0;
std::atomic<int> interrupts = 0;
std::atomic<bool> pipe_closed = false;

void on_signal(int number) {
  if (number == SIGINT && ++interrupts > 1 && mode != Mode::counting) _exit(128 + SIGINT);
  if (number != SIGUSR1 && mode == Mode::nothing_to_lose) _exit(stopped_early);
  ++signals_received;
}

void install_handler(int number) {
  struct sigaction action{};
  sigaction(number, nullptr, &action);
  // Whoever ran this under nohup wants it to outlive the terminal.
  if (number == SIGHUP && action.sa_handler == SIG_IGN) return;
  action = {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

void handle_as(Mode wanted) {
  mode = wanted;
  for (const int number : job_ending_signals) install_handler(number);
  for (const int number : {SIGINT, SIGUSR1}) install_handler(number);
}

}  // namespace

void block_job_ending_signals(bool blocked) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : job_ending_signals) sigaddset(&set, number);
  pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &set, nullptr);
}

void count_stop_signals() { handle_as(Mode::counting); }
void expect_stop_signals() { handle_as(Mode::nothing_to_lose); }

// The handlers are installed again because an MPI library may have replaced one with its own.
void hold_stop_signals() {
  if (mode == Mode::nothing_to_lose) handle_as(Mode::holding);
}

void note_closed_pipe() { pipe_closed = true; }

int stop_signals() { return signals_received; }
bool stop_requested() { return signals_received > 0 || pipe_closed; }
bool stop_was_insisted_on() { return interrupts > 1; }

}  // namespace residua
