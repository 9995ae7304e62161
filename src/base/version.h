#pragma once

#include <string>

namespace residua {

/// Returns "major.minor.patch".
[[nodiscard]] std::string program_version();
[[nodiscard]] std::string compiler_version();

}  // namespace residua
