// Times a program's launches one by one, and takes each one's median over a few steps.
#pragma once

#include <optional>

#include "backend/runtime.h"

namespace residua {

/// A row of --profile, which covers all of a step's launches that do the same work.
struct ProfileRow {
  std::string operation;
  std::string implementation;
  Index calls = 0;
  /// These are totals over the calls.
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  std::optional<double> critical_path_seconds = {};
};

/// Returns each launch's seconds, from running the program `steps` times with a wait after each.
[[nodiscard]] std::vector<double> time_launches(Backend& backend, const Program& program,
                                                Index steps);
/// Returns each launch's seconds on the CPU as CriticalPath (base/parallel.h) models them.
[[nodiscard]] std::vector<double> model_launches(const Program& program, Index steps);

/// Returns the rows with the slowest first. `modelled` may be empty.
[[nodiscard]] std::vector<ProfileRow> profile_rows(const Program& program,
                                                   const std::vector<double>& timed,
                                                   const std::vector<double>& modelled);

}  // namespace residua
