// Preloading this stops the process at the step that PAUSE_AT_STEP numbers, so that a test can let
// another process overtake it just there. There is a step before and after each call that opens,
// renames or deletes a file in the folder "cache".
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void take_step(const char* path) {
  static long steps = 0;
  const int error = errno;
  if (strncmp(path, "cache/", strlen("cache/")) == 0 && ++steps == atol(getenv("PAUSE_AT_STEP")))
    raise(SIGSTOP);
  errno = error;
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  take_step(path);
  const int result = openat(AT_FDCWD, path, flags, mode);
  take_step(path);
  return result;
}

int rename(const char* from, const char* to) {
  take_step(to);
  const int result = renameat(AT_FDCWD, from, AT_FDCWD, to);
  take_step(to);
  return result;
}

int unlink(const char* path) {
  take_step(path);
  const int result = unlinkat(AT_FDCWD, path, 0);
  take_step(path);
  return result;
}
