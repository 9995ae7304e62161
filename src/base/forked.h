#pragma once

#include <functional>
#include <string>

namespace residua {

/// Does `work` in a copy of this process, which must not have started a thread yet, and gives its
/// result or its error. A crash, or no result within `timeout_seconds`, is an error too.
[[nodiscard]] std::string in_forked_process(const std::function<std::string()>& work,
                                            double timeout_seconds);

}  // namespace residua
