#include "comm/launch/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"

namespace residua {
namespace {

std::vector<int> own_children() {
  std::vector<int> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    const auto process =
        static_cast<int>(parse_integer(entry->path().filename().string()).value_or(0));
    if (process > 0 && parent_of(process) == getpid()) children.push_back(process);
  }
  return children;
}

}  // namespace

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
  // Outside the terminal's group, reading from it would stop the program.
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

void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

void kill_all_children() {
  // One that is stuck in the kernel cannot be killed, and must not hold us up.
  for (int round = 0; round < 100; ++round) {
    const std::vector<int> children = own_children();
    if (children.empty()) return;
    for (const int child : children) kill(child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    for (const int child : children) waitpid(child, nullptr, WNOHANG);
  }
}

}  // namespace residua
