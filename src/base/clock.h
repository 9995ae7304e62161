#pragma once

#include <string>

namespace residua {

[[nodiscard]] double seconds_since_1970();
/// Formats the current local time as strftime() does.
[[nodiscard]] std::string local_time(const char* format);

}  // namespace residua
