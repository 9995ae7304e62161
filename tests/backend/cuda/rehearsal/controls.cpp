#include "rehearsal/controls.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "base/environment.h"

namespace rehearsal {

std::optional<Index> control(const std::string& name) {
  return residua::number_variable(("REHEARSAL_" + name).c_str());
}

void trace(const std::string& line) {
  static const std::optional<std::string> path = residua::variable("REHEARSAL_TRACE");
  if (!path) return;
  static std::ofstream file(fmt::format("{}.{}", *path, getpid()));
  file << line << '\n' << std::flush;
}

void refuse(const std::string& misuse) {
  fmt::print(stderr, "rehearsal: this rule was broken: {}\n", misuse);
  std::abort();
}

}  // namespace rehearsal
