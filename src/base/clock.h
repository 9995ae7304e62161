#pragma once

#include <string>

namespace residua {

[[nodiscard]] double seconds_since_1970();
/// As strftime() formats it.
[[nodiscard]] std::string local_time(const char* format);

}  // namespace residua
