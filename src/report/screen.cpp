#include "report/screen.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/signals.h"
#include "report/console.h"

namespace residua {

bool shows_frames_in_place() { return isatty(STDOUT_FILENO) != 0; }

void show_frame(const std::string& lines) {
  std::string frame = lines;
  if (shows_frames_in_place()) {
    // Writing over each line flickers less than clearing the screen.
    frame = "\x1b[H";
    for (const char letter : lines) frame += letter == '\n' ? "\x1b[K\n" : std::string(1, letter);
    frame += "\x1b[J";
  }
  Console(stdout).print(frame);
  if (std::ferror(stdout) != 0)
    fail("cannot write to standard output.", Remedy("Check the free space."));
}

bool sleep_until(const Stopwatch& clock, double seconds, const std::function<bool()>& over) {
  while (stop_requests() == 0 && !(over && over())) {
    const double left = seconds - clock.seconds();
    if (left <= 0) return true;
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(left, 0.05)));
  }
  return false;
}

}  // namespace residua
