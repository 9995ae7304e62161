#pragma once

#include <optional>
#include <string>
#include <vector>

namespace residua {

enum class MpiFamily { openmpi, mpich };

/// How this process was started, as its launcher's variables tell.
struct LaunchEnvironment {
  /// For messages.
  std::string launcher;
  int rank = 0;
  /// Not every launcher says.
  std::optional<int> size;
  /// Those that may be able to join it, the likelier first.
  std::vector<MpiFamily> families;
  /// If no MPI can join it: why, and what to do.
  std::string refusal = {};
};

/// Nothing if this is the only process, or if RESIDUA_ALONE is set.
[[nodiscard]] std::optional<LaunchEnvironment> find_launch_environment();

/// A process's place among its host's, as far as it is known before MPI has started.
struct LocalPlace {
  int rank = 0;
  int size = 1;
};

[[nodiscard]] LocalPlace find_local_place();

/// The same text on all ranks of one start of a job. It is empty where the launcher gives none.
[[nodiscard]] std::string job_identity();

/// Undoes what a launcher that started this process has set, so that it can start one of its own.
void leave_launcher();

}  // namespace residua
