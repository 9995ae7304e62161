#pragma once

#include <string>

namespace residua {

/// Returns "major.minor.patch".
[[nodiscard]] std::string program_version();
/// Returns the start of the commit's hash, with "-dirty" if the sources differed from it. It is
/// empty for sources that came without their history.
[[nodiscard]] std::string program_commit();
[[nodiscard]] std::string compiler_version();

}  // namespace residua
