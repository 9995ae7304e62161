#include "base/signals.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <charconv>
#include <string_view>
#include <tuple>

namespace residua {
namespace {

enum class Mode { counting, nothing_to_lose, holding };

std::atomic<Mode> mode = Mode::counting;
std::atomic<int> signals_received = 0;
std::atomic<int> interrupts = 0;
std::atomic<bool> pipe_closed = false;
std::atomic<Index> saved_step = -1;

/// This runs in a signal handler, and so may neither allocate nor lock.
void print_saved_step(Index step) {
  constexpr std::string_view words =
      "a signal came, so the run saves and stops. If killed before that, the run resumes from "
      "step ";
  std::array<char, 128> line{};
  char* end = line.data() + words.copy(line.data(), words.size());
  end = std::to_chars(end, &line.back(), step).ptr;
  *end++ = '\n';
  const int interrupted_error = errno;
  std::ignore = write(STDERR_FILENO, line.data(), end - line.data());
  errno = interrupted_error;
}

void on_signal(int number) {
  if (number == SIGINT && ++interrupts > 1 && mode != Mode::counting) _exit(128 + SIGINT);
  if (number != SIGUSR1 && mode == Mode::nothing_to_lose) _exit(stopped_early);
  if (const Index step = saved_step; ++signals_received == 1 && step >= 0) print_saved_step(step);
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

void note_saved_step(std::optional<Index> step) { saved_step = step.value_or(-1); }
void note_closed_pipe() { pipe_closed = true; }

int stop_signals() { return signals_received; }
bool stop_requested() { return signals_received > 0 || pipe_closed; }
bool stop_was_insisted_on() { return interrupts > 1; }

}  // namespace residua
