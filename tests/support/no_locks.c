// Preloaded, this makes flock succeed for everyone, as it may on Lustre or NFS, and gives the host
// the name in STAND_IN_HOST.
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int flock(int descriptor, int operation) {
  (void)descriptor;
  (void)operation;
  return 0;
}

int uname(struct utsname* names) {
  const long status = syscall(SYS_uname, names);
  const char* host = getenv("STAND_IN_HOST");
  if (host != NULL) snprintf(names->nodename, sizeof names->nodename, "%s", host);
  return (int)status;
}
