// What rank 0 tells `residua launch` about a training run. A launcher's exit code cannot say
// whether its ranks saved before they were killed, and rank 0 may be on a host that shares no file
// with the supervisor. So the status travels as a line on standard error, which the supervisor
// takes out.
#pragma once

#include <optional>
#include <string_view>

#include "base/index.h"

namespace residua {

/// `residua launch` sets this variable to a text that differs for each start of the ranks.
inline constexpr const char* attempt_variable = "RESIDUA_ATTEMPT";

struct RunStatus {
  /// This start resumed after `first_step`, and the newest checkpoint is of `saved_step`.
  Index first_step = 0;
  Index saved_step = 0;
  /// The run has stopped or finished in good order, and takes no more steps.
  bool ended = false;
};

/// It does nothing unless `residua launch` started this process.
void tell_supervisor(const RunStatus& status);

/// The line may begin with a launcher's tag.
[[nodiscard]] std::optional<RunStatus> run_status_in(std::string_view line);

}  // namespace residua
