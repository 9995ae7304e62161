#pragma once

#include <string>

#include "comm/launch_environment.h"

namespace residua {

/// Finds out who is missing when MPI does not start, and so cannot be asked. Ranks that have waited
/// long sign their names in the cache, which most clusters share.
class RollCall {
 public:
  explicit RollCall(LaunchEnvironment launch);

  void sign() const;
  /// A sentence about those that have not signed in the last `seconds`.
  [[nodiscard]] std::string absentees(double seconds) const;

 private:
  LaunchEnvironment launch_;
  std::string key_;
};

}  // namespace residua
