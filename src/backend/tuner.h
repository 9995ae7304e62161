// The one procedure by which back ends choose between kernels that do the same work. Its answers
// are remembered by Backend::autotuned().
#pragma once

#include <functional>
#include <optional>
#include <span>

namespace residua {

struct Contender {
  /// Runs the kernel, and returns its time in seconds, or nothing if it cannot run.
  std::function<std::optional<double>()> time;
  /// Checks the kernel's results. It is called only if every faster contender has failed its own.
  std::function<bool()> is_correct = [] { return true; };
};

/// Returns the position of the fastest contender that runs and is correct. A tie goes to the
/// earlier one.
[[nodiscard]] std::optional<std::size_t> fastest_correct(std::span<const Contender> contenders);

}  // namespace residua
