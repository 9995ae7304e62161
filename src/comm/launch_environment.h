// Recognises the launcher that started this process from its environment variables, before MPI is
// loaded.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

namespace residua {

enum class MpiFamily { openmpi, mpich };

/// How this process was started, as its launcher's variables tell.
struct LaunchEnvironment {
  /// The launcher's name, for messages only.
  std::string launcher;
  int rank = 0;
  /// Not every launcher tells the number of ranks.
  std::optional<int> size;
  /// The MPI families that may be able to join these processes, the likelier first.
  std::vector<MpiFamily> families;
  /// This is the error to raise if no MPI can join these processes.
  std::optional<Problem> refusal = {};
  bool is_srun = false;
};

/// Returns nothing if this is the only process, or if RESIDUA_ALONE is set.
[[nodiscard]] std::optional<LaunchEnvironment> find_launch_environment();

/// A process's index among those on its host, and their number, as the launcher tells them.
struct LocalPlace {
  int rank = 0;
  int size = 1;
};

[[nodiscard]] LocalPlace find_local_place();

/// Returns a text that is the same on all ranks of one start of a job. It is empty if the launcher
/// gives nothing to make it from.
[[nodiscard]] std::string job_identity();

/// Lists the names of this process's environment variables.
[[nodiscard]] std::vector<std::string> variable_names();

/// Undoes the variables and the binding that a launcher gave this process, so that the process can
/// start a launcher of its own.
void leave_launcher();

}  // namespace residua
