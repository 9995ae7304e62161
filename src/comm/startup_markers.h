#pragma once

#include <string>

#include "base/cache.h"
#include "comm/launch_environment.h"

namespace residua {

/// Finds the missing ranks when MPI does not start, and so cannot be asked. A rank that has waited
/// long leaves a time stamp in the cache, which the nodes of most clusters share.
///
/// Only the constructor reads the environment, so the methods are safe while MPI changes it.
class StartupMarkers {
 public:
  explicit StartupMarkers(const LaunchEnvironment& launch);

  void mark_own_rank() const;
  /// Returns a sentence about the ranks that have left no marker in the last `seconds`.
  [[nodiscard]] std::string describe_missing(double seconds) const;

 private:
  [[nodiscard]] std::string key_of(int rank) const;
  /// Returns " on HOST" if `residua launch` has listed the hosts or all ranks are on this one, and
  /// otherwise an empty text.
  [[nodiscard]] std::string host_suffix(int rank) const;

  int own_rank_;
  int size_;
  CacheFolder cache_;
  std::string listed_hosts_;
  bool all_on_this_host_;
  std::string job_;
};

}  // namespace residua
