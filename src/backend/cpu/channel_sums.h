#pragma once

#include "backend/cpu/kernels.h"

namespace residua::cpu {

/// Two sums per channel over all pixels, in a launch's scratch. Each part of a loop has its own,
/// and they are added in a fixed order, so the result is the same from run to run. Calls with the
/// same `part` must not run at the same time, and their order decides how the sums are rounded.
struct ChannelSums {
  Index channels = 0;
  std::byte* scratch = nullptr;

  [[nodiscard]] static Index scratch_bytes(Index channels, Index parts);

  void clear(Index part) const;
  [[nodiscard]] PartialSums of(Index part) const;
  /// Adds the values of `pixels` and their squares. It fills in the pivot of `args`.
  void add_moments(MomentsArgs args, Range pixels, Index part) const;
  /// Adds up the parts, and returns the two rows of totals. They lie in the scratch.
  [[nodiscard]] const double* total(Index parts) const;
};

}  // namespace residua::cpu
