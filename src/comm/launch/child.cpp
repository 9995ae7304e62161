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

namespace residua {

Child::Child(const std::vector<std::string>& arguments, int captured) {
  std::vector<char*> words;
  words.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments)
    words.push_back(const_cast<char*>(argument.c_str()));
  words.push_back(nullptr);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}.", last_system_error());
  output_ = Descriptor(ends[0]);
  const Descriptor input(ends[1]);
  process_ = fork();
  if (process_ < 0)
    fail("cannot start {}: {}.", arguments[0], last_system_error(), Remedy("Check ulimit -u."));
  if (process_ > 0) return;
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  // A process outside the terminal's foreground group would be stopped if it read from the
  // terminal.
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(input.id(), captured);
  execv(words[0], words.data());
  _exit(127);
}

std::optional<std::string> Child::read() {
  pollfd waiting{output_.id(), POLLIN, 0};
  if (poll(&waiting, 1, 100) <= 0) return output_.id() < 0 ? std::nullopt : std::optional("");
  std::string text(4096, '\0');
  const ssize_t count = ::read(output_.id(), text.data(), text.size());
  if (count == 0) {
    output_ = Descriptor();
    return std::nullopt;
  }
  return text.substr(0, std::max<ssize_t>(count, 0));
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

std::string output_of(const std::vector<std::string>& arguments) {
  Child child(arguments, STDOUT_FILENO);
  std::string text;
  while (const auto piece = child.read()) text += *piece;
  while (!child.exit_code()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return text;
}

}  // namespace residua
