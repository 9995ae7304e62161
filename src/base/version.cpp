#include "base/version.h"

namespace residua {

std::string program_version() { return RESIDUA_VERSION; }

std::string program_commit() {
  return
#include "commit.inc"
      ;
}

std::string compiler_version() { return RESIDUA_COMPILER; }

}  // namespace residua
