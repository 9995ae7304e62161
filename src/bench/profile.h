#pragma once

#include <string>
#include <vector>

#include "backend/runtime.h"

namespace residua {

/// All launches of a step that do the same work.
struct ProfileRow {
  std::string operation;
  std::string implementation;
  Index calls = 0;
  /// Totals over the calls.
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
};

/// Runs the program `steps` times, waiting after each launch, and takes each launch's median.
/// The slowest row comes first.
[[nodiscard]] std::vector<ProfileRow> profile_program(Backend& backend, const Program& program,
                                                      Index steps);

}  // namespace residua
