#include "comm/launch/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/signals.h"

namespace residua {
namespace {

std::vector<char*> as_argv(const std::vector<std::string>& arguments) {
  std::vector<char*> words;
  words.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments)
    words.push_back(const_cast<char*>(argument.c_str()));
  words.push_back(nullptr);
  return words;
}

}  // namespace

Child::Child(const std::vector<std::string>& arguments, const std::vector<int>& captured,
             bool shielded)
    : ending_signal_(shielded ? SIGINT : SIGTERM) {
  const std::vector<char*> words = as_argv(arguments);
  std::map<int, Descriptor> writing_ends;
  for (const int descriptor : captured) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}.", last_system_error());
    pipes_[descriptor] = Descriptor(ends[0]);
    writing_ends[descriptor] = Descriptor(ends[1]);
  }
  process_ = fork();
  if (process_ < 0)
    fail("cannot start {}: {}.", arguments[0], last_system_error(), Remedy("Check ulimit -u."));
  if (process_ > 0) return;
  setpgid(0, 0);
  block_job_ending_signals(shielded);
  prctl(PR_SET_PDEATHSIG, ending_signal_);
  // A process outside the terminal's foreground group would be stopped if it read from the
  // terminal.
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  for (const auto& [descriptor, end] : writing_ends) dup2(end.id(), descriptor);
  execv(words[0], words.data());
  _exit(127);
}

std::map<int, std::string> Child::read() {
  std::vector<pollfd> waiting;
  waiting.reserve(pipes_.size());
  for (const auto& entry : pipes_) waiting.push_back({entry.second.id(), POLLIN, 0});
  std::map<int, std::string> output;
  if (poll(waiting.data(), waiting.size(), 100) <= 0) return output;
  auto pipe = pipes_.begin();
  for (const pollfd& polled : waiting) {
    const int descriptor = (pipe++)->first;
    if (polled.revents == 0) continue;
    std::string text(std::size_t{1} << 16U, '\0');
    const ssize_t count = ::read(polled.fd, text.data(), text.size());
    if (count > 0) output[descriptor] = text.substr(0, count);
    if (count == 0) close_pipe(descriptor);
  }
  return output;
}

std::optional<int> Child::exit_code() {
  if (int status = 0; !exit_code_ && waitpid(process_, &status, WNOHANG) == process_) {
    exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return exit_code_;
}

void Child::signal(int number) const {
  if (!exit_code_) kill(process_, number);
}

void exec_shielded(const std::vector<std::string>& arguments) {
  block_job_ending_signals(true);
  execvp(arguments.front().c_str(), as_argv(arguments).data());
  fail("cannot start {}: {}.", arguments.front(), last_system_error(),
       Remedy("Put it on PATH on every node."));
}

std::string output_of(const std::vector<std::string>& arguments) {
  Child child(arguments, {STDOUT_FILENO});
  std::string text;
  while (child.has_open_pipes()) text += child.read()[STDOUT_FILENO];
  while (!child.exit_code()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return text;
}

}  // namespace residua
