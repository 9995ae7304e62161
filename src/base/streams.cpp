#include "base/streams.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "base/error.h"
#include "base/signals.h"

namespace residua {
namespace {

std::atomic<int> standard_output_error = 0;

/// Tells whether `error` means a closed pipe, a closed descriptor or a terminal that has hung up.
bool has_no_reader(int descriptor, int error) {
  struct stat status{};
  return error == EPIPE || error == EBADF ||
         (error == EIO && fstat(descriptor, &status) == 0 && S_ISCHR(status.st_mode));
}

}  // namespace

void prepare_standard_streams() {
  // Read-only, the descriptor refuses writes just as a closed one does.
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  // Unlike SIG_IGN, a handler is not inherited by the programs that this one starts.
  struct sigaction action{};
  action.sa_handler = [](int /*number*/) {};
  action.sa_flags = SA_RESTART;
  sigaction(SIGPIPE, &action, nullptr);
}

void write_to_stream(std::FILE* stream, std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0)
    return;
  const int error = errno;
  if (error == EPIPE) note_closed_pipe();
  if (stream == stdout && !has_no_reader(STDOUT_FILENO, error)) standard_output_error = error;
}

void check_standard_output() {
  if (standard_output_error == 0) return;
  fail("cannot write to standard output: {}.",
       std::generic_category().message(standard_output_error), Remedy("Check the free space."));
}

}  // namespace residua
