#include "base/version.h"

namespace residua {

std::string program_version() { return RESIDUA_VERSION; }

std::string compiler_version() { return RESIDUA_COMPILER; }

}  // namespace residua
