#pragma once

#include <functional>
#include <string>

namespace residua {

/// Runs `work` in a forked child, and returns its result or throws its error. A crash, or no result
/// within `timeout_seconds`, is an error too. This process must not have started a thread yet.
[[nodiscard]] std::string in_forked_process(const std::function<std::string()>& work,
                                            double timeout_seconds);

}  // namespace residua
