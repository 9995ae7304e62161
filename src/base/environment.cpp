#include "base/environment.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "base/machine.h"
#include "base/text.h"

namespace residua {

namespace fs = std::filesystem;

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<Index> number_variable(const char* name) {
  return parse_integer(variable(name).value_or(""));
}

std::optional<fs::path> find_program(const std::string& name) {
  const std::string folders =
      name.find('/') == std::string::npos ? variable("PATH").value_or("/usr/bin") : "";
  for (const std::string_view folder : split(folders, ':')) {
    const fs::path program = fs::path(folder) / name;
    std::error_code ignored;
    if (fs::is_regular_file(program, ignored) && access(program.c_str(), X_OK) == 0) {
      return fs::absolute(program);
    }
  }
  return std::nullopt;
}

int parent_of(int process) {
  const auto field = read_field(fmt::format("/proc/{}/status", process), "PPid:");
  return static_cast<int>(parse_integer(field.value_or("")).value_or(0));
}

}  // namespace residua
