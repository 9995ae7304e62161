#include "base/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace residua {
namespace {

enum class Mode { counting, nothing_to_lose, holding };

std::atomic<Mode> mode = Mode::counting;
std::atomic<int> requests = 0;
std::atomic<int> interrupts = 0;

void on_signal(int number) {
  if (number == SIGINT && ++interrupts > 1 && mode != Mode::counting) _exit(128 + SIGINT);
  if (number != SIGUSR1 && mode == Mode::nothing_to_lose) _exit(stopped_early);
  ++requests;
}

void handle_as(Mode wanted) {
  mode = wanted;
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGTERM, SIGINT, SIGUSR1}) sigaction(number, &action, nullptr);
}

}  // namespace

void count_stop_signals() { handle_as(Mode::counting); }
void expect_stop_signals() { handle_as(Mode::nothing_to_lose); }

void hold_stop_signals() {
  if (mode == Mode::nothing_to_lose) handle_as(Mode::holding);
}

int stop_requests() { return requests; }
bool stop_was_insisted_on() { return interrupts > 1; }

}  // namespace residua
