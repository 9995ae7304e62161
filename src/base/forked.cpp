#include "base/forked.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "base/stopwatch.h"

namespace residua {
namespace {

[[noreturn]] void answer_parent(const Descriptor& pipe, const std::function<std::string()>& work) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const std::string answer = pack_result(work);
  std::fflush(nullptr);
  _exit(pipe.write_all(answer) ? 0 : 1);
}

std::optional<std::string> read_to_end(const Descriptor& pipe, double timeout_seconds) {
  std::string text;
  std::array<char, 4096> piece{};
  for (const Stopwatch clock; clock.seconds() < timeout_seconds;) {
    pollfd waiting{pipe.id(), POLLIN, 0};
    if (poll(&waiting, 1, 200) <= 0) continue;
    const ssize_t count = read(pipe.id(), piece.data(), piece.size());
    if (count <= 0) return text;
    text.append(piece.data(), count);
  }
  return std::nullopt;
}

}  // namespace

std::string in_forked_process(const std::function<std::string()>& work, double timeout_seconds) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) fail("cannot make a pipe: {}.", last_system_error());
  const Descriptor reading(ends[0]);
  std::fflush(nullptr);
  const pid_t child = [&] {
    const Descriptor writing(ends[1]);
    const pid_t made = fork();
    if (made == 0) answer_parent(writing, work);
    return made;
  }();
  if (child < 0)
    fail("cannot start a process: {}.", last_system_error(), Remedy("Raise ulimit -u."));
  const std::optional<std::string> answer = read_to_end(reading, timeout_seconds);
  if (!answer) {
    // A child that is stuck in a driver may never end, so it is not waited for.
    kill(child, SIGKILL);
    fail("it gave no answer within {:.0f} s", timeout_seconds);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) fail("it crashed ({})", strsignal(WTERMSIG(status)));
  if (answer->empty()) fail("it ended with the exit code {}", WEXITSTATUS(status));
  return unpack_result(*answer);
}

}  // namespace residua
